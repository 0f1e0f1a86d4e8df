"""The task of `eval`. Its record is in `task`, so that building requests imports no scorer."""
