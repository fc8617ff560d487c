"""Synchronised denoising. Knows nothing of splats."""
