"""`suite`: a whole study from one file. docs/suites.md describes the file."""
