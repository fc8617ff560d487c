"""Boxes, masks and text, to one weight per splat."""
