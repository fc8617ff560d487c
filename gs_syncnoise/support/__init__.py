"""Plumbing that every layer uses: errors, files, progress, settings and pictures."""
