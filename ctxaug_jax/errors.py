"""The error that users see."""


class CtxaugError(Exception):
    """A fault in the user's input or surroundings, told in a sentence that names the cause.

    The command line prints the message alone. Any other exception is a bug.
    """
