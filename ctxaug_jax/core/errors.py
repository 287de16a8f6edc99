"""The error that users see, faults that need telling apart, and users' text made safe to show."""

import re
from collections.abc import Iterable

# How OpenCV and XLA say it.
_NO_MEMORY = "Insufficient memory|RESOURCE_EXHAUSTED"


class CtxaugError(Exception):
    """A fault in the user's input or surroundings, told in a sentence that names the cause.

    The command line prints the message alone. Any other exception is a bug.
    """


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether that is the error, or one that it was raised from."""
    if error is None:
        return False
    own = isinstance(error, MemoryError) or bool(re.search(_NO_MEMORY, str(error)))
    return own or is_out_of_memory(error.__cause__)


def listed(names: Iterable[str], limit: int = 12) -> str:
    """Names for a message."""
    names = list(names)
    return ", ".join(map(repr, names[:limit])) + (", ..." if len(names) > limit else "")


def printable(text: str) -> str:
    """Text with its control characters escaped, so that a terminal shows it and doesn't obey it."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
