"""Labels a corpus by the vote of several models."""
