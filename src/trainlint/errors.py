"""The failures that trainlint expects."""

from collections.abc import Iterable


class UsageError(Exception):
    """A wrong call or bad settings. The message is written for the user."""


class Unreadable(Exception):
    """A file cannot be decoded or parsed, or is past a limit."""

    def __init__(self, cause: str, line: int = 1, column: int = 1) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line
        self.column = column


class Mishap(Unreadable):
    """Reading it failed in a way that may not recur, as for lack of memory, so nothing that follows is cached."""


def unknown(what: str, given: str, known: Iterable[str]) -> UsageError:
    """An error that suggests the nearest known spelling."""
    import difflib

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(given.lower(), spellings, n=1, cutoff=0.5)
    hint = f"; did you mean `{spellings[nearest[0]]}`?" if nearest else ""
    return UsageError(f"unknown {what} `{given}`{hint}")
