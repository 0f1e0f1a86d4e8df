"""Labelling a corpus with an ensemble."""
