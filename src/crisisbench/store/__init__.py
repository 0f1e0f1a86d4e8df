"""Keeps runs and published runs on disk, and imports answers that were made elsewhere."""
