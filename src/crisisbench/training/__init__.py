"""Trains a detector: a TF-IDF model, an encoder, or an adapter for a chat model."""
