"""Runs a whole study from one file, which docs/suites.md describes."""
