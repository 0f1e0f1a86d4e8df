"""Declares each option once, as a keyword of Python and a flag of the command line."""
