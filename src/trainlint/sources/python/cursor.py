"""Gives spans to a tree that has none, by following its tokens through the text."""


class Cursor:
    """Tokens are taken in source order. Only `, : = . ; @` and the like may be left out."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def take(self, token: str) -> int:
        """Move past the next `token`, and return where it starts."""
        text, at = self.text, self.at
        found = text.index(token, at)
        while found != at and (comment := text.find("#", at, found)) >= 0:
            at = text.index("\n", comment)
            if found < at:
                found = text.index(token, at)
        self.at = found + len(token)
        return found
