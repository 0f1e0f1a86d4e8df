"""Parses a command's arguments, calls its function in the API, and prints the output."""
