"""The exceptions. Users catch `ricci.Error`, or the built-in class that each of the others also is."""


class Error(Exception):
    """Everything that ricci raises. Also a ValueError, TypeError or IndexError, where one of those fits."""

    __module__ = "ricci"


class BadValue(Error, ValueError):
    """A program, a size or a value that is wrong."""

    __module__ = "ricci"


class BadType(Error, TypeError):
    """An argument that is missing, or is of the wrong type or on the wrong device."""

    __module__ = "ricci"


class BadIndex(Error, IndexError):
    """A subscript that is out of bounds."""

    __module__ = "ricci"


# In the order of the C++ ErrorKind.
BY_KIND = (BadValue, BadType, BadIndex, Error, Error)
