"""pip's requirement lines: in requirements files, and after `pip install`."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from trainlint.environment.pins import Pin, library_of, pin
from trainlint.errors import Unreadable
from trainlint.sources import shell
from trainlint.sources.document import Site
from trainlint.sources.workspace import Workspace

_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[ \t=]*(\S.*)")
_INDEX = re.compile(r"(?:^|\s)(-i|-f|--index-url|--extra-index-url|--find-links)[ \t=]+(\S+)")
_WHEEL = re.compile(r"(\w+)-(\d[\w.]*(?:(?:\+|%2B)\w+)?)-(?:cp|py)\d[^/]*\.whl")


def requirement(text: str, site: Site) -> list[Pin]:
    if wheel := _WHEEL.search(text):
        return pin(wheel[1], "==" + wheel[2].replace("%2B", "+"), site, "pip", _build(text) or "?")
    if not (name := re.match(r"\s*([\w.-]+)", text)) or not library_of(name[1]):  # most are not, and parsing is slow
        return []
    try:
        parsed = Requirement(re.split(r"\s--", text)[0].strip())
    except InvalidRequirement:
        return []
    pins = pin(parsed.name, str(parsed.specifier), site, "pip")
    return [replace(each, conditional=parsed.marker is not None) for each in pins]


def _build(url: str) -> str:
    match = re.search(r"/whl/(?:\w+/)?(cu\d+|cpu|rocm[\d.]+)", url)
    return match[1] if match else ""


def from_index(pins: list[Pin], options: str) -> list[Pin]:
    """Mark the build that an index option selects. torch's own pages may outrank PyPI's default."""
    builds = [_build(url) or "?" for _, url in _INDEX.findall(options) if "torch" in url]
    return [replace(each, build=each.build or builds[0]) for each in pins] if builds else pins


def lines(workspace: Workspace, entries: Iterable[tuple[str, Site]], seen: set[Path]) -> list[Pin]:
    pins, options = [], ""
    for text, site in entries:
        if include := _INCLUDE.fullmatch(text):
            name = include[2].removeprefix("file:").strip("\"'").replace("\\", "/")
            pins += read(workspace, Path(os.path.normpath(site.document.path.parent / name)), seen)
        elif text.startswith("-"):
            options += f" {text}"
        else:
            pins += from_index(requirement(text, site), text)
    return from_index(pins, options)


def read(workspace: Workspace, path: Path, seen: set[Path] | None = None) -> list[Pin]:
    if seen is None:
        return lines(workspace, shell.logical_lines(workspace.document(path)), {path})
    if path in seen:
        return []
    seen.add(path)
    try:
        return lines(workspace, shell.logical_lines(workspace.document(path)), seen)
    except Unreadable:  # an include that is missing leaves the other lines valid
        return []


def install(words: list[shell.Word]) -> list[Pin]:
    """The arguments of `pip install`."""
    pins = [each for word in words for each in requirement(word.text, word.site)]
    return from_index(pins, " ".join(word.text for word in words))
