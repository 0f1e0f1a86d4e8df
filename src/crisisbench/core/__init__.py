"""Frozen records, the taxonomy and errors, which every other package builds on."""
