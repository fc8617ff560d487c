"""The edit, as a short list of stages."""
