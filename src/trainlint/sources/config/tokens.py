"""Pygments' tokens, without comments and with each string in one piece."""

from typing import NamedTuple

from pygments.lexer import Lexer
from pygments.token import Comment

from trainlint.errors import Unreadable
from trainlint.sources.document import Document, Site


class Token(NamedTuple):
    text: str
    site: Site

    @property
    def quoted(self) -> bool:
        return self.text.startswith(("'", '"'))

    @property
    def bare(self) -> str:
        return self.text[1:-1] if self.quoted else self.text


def tokens(document: Document, lexer: Lexer, masked: str | None = None) -> list[Token]:
    """`masked` is a text of the same length for the lexer to read instead."""
    found: list[Token] = []
    opened: tuple[int, str] | None = None
    for offset, kind, text in lexer.get_tokens_unprocessed((masked or document.text) + "\n"):
        start, end = offset, offset + len(text)
        if opened:
            start, quote = opened
            body = document.text[start : end - len(quote)]
            escaped = quote == '"' or lexer.name != "TOML"
            if not text.endswith(quote) or (escaped and (len(body) - len(body.rstrip("\\"))) % 2):
                continue
            opened = None
        elif text in ("'", '"', "'''", '"""'):
            opened = offset, text
            continue
        elif kind[:1] == Comment or not text.strip():
            continue
        found.append(Token(document.text[start:end], Site(document, start, end)))
    if opened:
        raise Unreadable("a string is never closed", *document.position(opened[0]))
    return found
