"""The one error that commands show without a traceback."""


class UserError(Exception):
    """Something the user can mend. The message is one line: the cause, then the cure."""
