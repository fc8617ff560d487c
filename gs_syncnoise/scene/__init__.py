"""Splats and cameras: tensors and their conventions."""
