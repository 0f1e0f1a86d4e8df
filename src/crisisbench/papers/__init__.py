"""Loads the runs that papers released, and reproduces their figures."""
