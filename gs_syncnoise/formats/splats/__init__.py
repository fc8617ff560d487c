"""Splat files. The readers raise ValueError with a cause, which `files.load` turns into the one message."""
