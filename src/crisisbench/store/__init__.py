"""Runs and published runs on disk, and the import of answers that were made elsewhere."""
