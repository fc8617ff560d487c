"""Choosing and checking cameras; matches between views."""
