"""Each option, declared once as a keyword of Python and a flag of the command line."""
