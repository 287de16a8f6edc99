"""The error that users see, and their own text made safe to show."""


class CtxaugError(Exception):
    """A fault in the user's input or surroundings, told in a sentence that names the cause.

    The command line prints the message alone. Any other exception is a bug.
    """


def printable(text: str) -> str:
    """Text with its control characters escaped, so that a terminal shows it and doesn't obey it."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
