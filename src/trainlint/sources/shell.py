"""Shell scripts, Dockerfiles and requirements files as logical lines of words. Nothing is executed."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from trainlint.sources.document import Document, Site

_WORD = re.compile(r"""(?:[^\s"'\\;&|]|"[^"\n]*"|'[^'\n]*'|\\.)+|[;&|]+""")
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?[-=]([^}]*))?\}|(\w+))")


class Word(NamedTuple):
    text: str
    site: Site


def logical_lines(document: Document) -> Iterator[tuple[str, Site]]:
    """Each line without comments and with its continuations. The text keeps the offsets of the site."""
    text = re.sub(r"(?m)^[ \t]*#.*\n|(?<=[ \t])#.*|\\[ \t]*\n", lambda match: " " * len(match[0]), document.text + "\n")
    for match in re.finditer(r"\S(?:[^\n]*\S)?", text):
        yield match[0], Site(document, match.start(), match.end())


def expand(text: str, variables: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda match: variables.get(match[1] or match[3]) or match[2] or match[0], text)[:1000]


def commands(text: str, site: Site, variables: Mapping[str, str]) -> Iterator[list[Word]]:
    """The commands of one logical line, unquoted, with the known variables filled in."""
    words: list[Word] = []
    for match in _WORD.finditer(text):
        if match[0][0] not in ";&|":
            place = Site(site.document, site.start + match.start(), site.start + match.end())
            words.append(Word(expand(re.sub(r"""["']""", "", match[0]), variables), place))
        elif words:
            yield words
            words = []
    if words:
        yield words


def script(document: Document) -> Iterator[list[Word]]:
    """The commands of a shell script, in order."""
    variables: dict[str, str] = {}
    for text, site in logical_lines(document):
        yield from run(text, site, variables)


def run(text: str, site: Site, variables: dict[str, str]) -> Iterator[list[Word]]:
    """The commands of one logical line, but for assignments, which go to `variables`."""
    for words in commands(text, site, variables):
        *before, last = (word.text for word in words)
        if before in ([], ["export"]) and (pair := re.match(r"(\w+)=(.*)", last)):
            variables[pair[1]] = pair[2]
        else:
            yield words


def directives(document: Document, name: str) -> Iterator[Word]:
    """The words of the comments that a batch system reads, such as `#SBATCH --nodes=2`."""
    for match in re.finditer(rf"(?m)^#{name}[ \t]+([^#\n]*)", document.text):
        for words in commands(match[1], Site(document, *match.span(1)), {}):
            yield from words
