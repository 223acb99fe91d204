"""`ricci.jit`: a Python function as a program's text."""
