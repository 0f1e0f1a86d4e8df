"""Does each command's work, in a module for each command or small family.

The command NAME is the function `NAME_command`. Its annotations declare its flags, and it returns
an `Output`. Where Python has the same function, the command calls it and takes its flags.
"""
