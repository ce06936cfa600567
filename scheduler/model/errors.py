class BerthError(Exception):
    """A failure that the user can mend. Commands print it as one line, without a traceback."""
