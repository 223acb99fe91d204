"""Other ways to write a program."""
