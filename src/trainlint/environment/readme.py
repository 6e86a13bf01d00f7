"""What a README and its installation page say of torch. It counts only where no pin file names a release."""

import os
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from trainlint.environment.pins import Pin, pin, series
from trainlint.errors import Unreadable
from trainlint.sources.document import Document, Site
from trainlint.sources.workspace import Workspace

_MENTION = re.compile(
    r"(?i)(?<![\w/.-])(?:py)?torch ?(?P<sign>==?|[<>]=?|version |v|) ?(?P<release>\d\.\d+(?:\.\d+)?)(?![\w.]*\w)"
    r"(?P<open>\+(?!\w)|\W{0,3}(?:or|and) (?:later|higher|above|newer|greater|up))?"
)
_SIGNS = ("=", "<", ">")
_ABOUT_SETUP = re.compile(r"(?i)tested|developed|install|requir|environment|^\W*(?:py)?torch")
_INSTALL_PAGE = re.compile(r"(?i)\]\(((?:[\w.-]+/)*[\w-]*(?:install|get(?:ting)?[_-]?started)[\w-]*\.md)[#)]")


class Stated(NamedTuple):
    required: list[Pin]  # as in `torch==1.8.0` or `PyTorch < 1.5`
    tested: list[Pin]  # as in "tested on PyTorch 1.8", which rules no other release out


def stated(workspace: Workspace, folder: Path) -> Stated:
    """From the nearest README that names a release. Several, or a lower bound, say that others work too."""
    for each in workspace.upwards(folder):
        found = workspace.memo(("mentions", each), partial(_mentions_in, workspace, each))
        signed = [(page, match) for page, match in found if match["sign"].startswith(_SIGNS)]
        if found := signed or found:
            page, first = found[0]
            bounded = any(match["sign"].startswith(">") or match["open"] for _, match in found)
            if bounded or len({match["release"] for _, match in found}) > 1:
                break
            versions = first["sign"] + first["release"] if "<" in first["sign"] else series(first["release"])
            pins = pin("torch", versions, Site(page, *first.span()), "readme")
            return Stated(pins, []) if signed else Stated([], pins)
    return Stated([], [])


def _mentions_in(workspace: Workspace, folder: Path) -> list[tuple[Document, re.Match[str]]]:
    return [(page, match) for page in _pages(workspace, folder) for match in _mentions(page)]


def _pages(workspace: Workspace, folder: Path) -> list[Document]:
    paths, pages = [folder / name for name in workspace.listing(folder).readmes], []
    for path in paths:
        try:
            pages.append(workspace.document(path))
        except Unreadable:
            continue
        if len(pages) == 1:
            linked = (Path(os.path.normpath(folder / name)) for name in _INSTALL_PAGE.findall(pages[0].text))
            paths += dict.fromkeys(each for each in linked if each.is_relative_to(folder))
    return pages


def _mentions(page: Document) -> list[re.Match[str]]:
    def counts(match: re.Match[str]) -> bool:
        line = page.text[page.text.rfind("\n", 0, match.start()) + 1 : match.end()]
        return match["sign"].startswith(_SIGNS) or bool(_ABOUT_SETUP.search(line))

    return list(filter(counts, _MENTION.finditer(page.text)))
