"""The batch runner."""
