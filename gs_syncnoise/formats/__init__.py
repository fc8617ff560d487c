"""Splat files and camera files."""
