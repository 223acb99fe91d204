"""The exceptions. Users catch `ricci.Error`, or the built-in class that each of the others also is."""


class Error(Exception):
    """Everything that ricci raises. Also a ValueError, TypeError or IndexError, where one of those fits."""

    __module__ = "ricci"


class BadValue(Error, ValueError):
    pass


class BadType(Error, TypeError):
    pass


class BadIndex(Error, IndexError):
    pass


# In the order of the C++ ErrorKind.
BY_KIND = (BadValue, BadType, BadIndex, Error, Error)
