"""The exceptions and the warning. Users catch `ricci.Error`, or the built-in class that each of the others also is."""

import itertools
import sys
import traceback
import warnings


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


class PerformanceWarning(RuntimeWarning):
    """A call gives the right result, but far more slowly than it might."""

    __module__ = "ricci"


def warn(text: bytes) -> None:
    """At the line that has called ricci."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    own = list(itertools.takewhile(lambda module: module.partition(".")[0] == "ricci", modules))
    warnings.warn(text.decode(errors="replace"), PerformanceWarning, len(own) + 1)


# In the order of the C++ ErrorKind.
BY_KIND = (BadValue, BadType, BadIndex, Error, Error)
