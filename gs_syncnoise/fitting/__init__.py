"""Putting edited views back into the splats."""
