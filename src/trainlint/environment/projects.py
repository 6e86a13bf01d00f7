"""Packaging metadata: `pyproject.toml`, `setup.cfg`, `setup.py` and lock files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from trainlint.environment.pins import Pin, pin
from trainlint.environment.requirements import requirement
from trainlint.sources import config, shell
from trainlint.sources.config.tree import Entry
from trainlint.sources.document import Site
from trainlint.sources.python import screening
from trainlint.sources.workspace import Workspace

_OPTIONAL = [("project", "optional-dependencies"), ("dependency-groups",)]


def _optional(pins: list[Pin]) -> list[Pin]:
    return [replace(each, conditional=True) for each in pins]


def pyproject(workspace: Workspace, path: Path) -> list[Pin]:
    tree = config.read(workspace, path)

    def listed(*keys: str) -> list[Pin]:
        node = tree.get(*keys)
        return [each for text, site in (node.strings() if node else ()) for each in requirement(text, site)]

    pins = listed("project", "dependencies")
    required = {each.library for each in pins}
    pins += _optional([each for keys in _OPTIONAL for each in listed(*keys) if each.library not in required])
    if (python := tree.get("project", "requires-python")) and isinstance(python.scalar, str):
        pins += pin("python", python.scalar, python.site, "pip")
    poetry = tree.get("tool", "poetry", "dependencies")
    pins += [each for entry in (poetry.entries if poetry else ()) for each in _poetry(entry)]
    # These tables choose other indexes, by rules that we do not follow.
    if tree.get("tool", "uv", "sources") or tree.get("tool", "poetry", "source"):
        return [replace(each, build=each.build or "?") for each in pins]
    return pins


def _poetry(entry: Entry) -> Iterator[Pin]:
    for option in entry.value.items or [entry.value]:
        version = option.get("version") or option
        for text in version.scalar.split("||") if isinstance(version.scalar, str) else ():
            bounds = ",".join(_poetry_bound(part.strip()) for part in text.split(",") if part.strip() != "*")
            yield from _optional(pin(entry.key, bounds, version.site, "pip"))


def _poetry_bound(text: str) -> str:
    match = re.fullmatch(r"([\^~])\s*(\d+(?:\.\d+)*)\S*", text)
    if not match:
        return f"=={text}" if text[:1].isdigit() else text
    parts = [int(part) for part in match[2].split(".")]
    fixed = min(2, len(parts)) if match[1] == "~" else next((at + 1 for at, part in enumerate(parts) if part), 1)
    return f">={match[2]},<{'.'.join(map(str, [*parts[: fixed - 1], parts[fixed - 1] + 1]))}"


def lock(workspace: Workspace, path: Path) -> list[Pin]:
    """uv, Poetry and PDM all open a package with its name and version. Locks are too long to tokenise."""
    document = workspace.document(path)
    pins = []
    for match in re.finditer(r'(?m)^name\s*=\s*"([^"]+)"\s*(version\s*=\s*"([^"]+)")', document.text):
        pins += pin(match[1], f"=={match[3]}", Site(document, *match.span(2)), "pip")
    return _optional(pins)


def setup_cfg(workspace: Workspace, path: Path) -> list[Pin]:
    pins, key, indent = [], "", 0
    for text, site in shell.logical_lines(workspace.document(path)):
        column = site.document.position(site.start)[1]
        if not key or column <= indent:
            match = re.match(r"([\w-]+)\s*[=:]\s*", text)
            key, indent, skip = (match[1].lower().replace("-", "_"), column, match.end()) if match else ("", 0, 0)
            text, site = text[skip:], site._replace(start=site.start + skip)
        if key == "install_requires":
            pins += requirement(text, site)
        elif key == "python_requires" and text:
            pins += pin("python", text, site, "pip")
    return pins


def setup_py(workspace: Workspace, path: Path) -> list[Pin]:
    """Any string that is a requirement with a version: the lists are built in too many ways to follow."""
    document = workspace.document(path)
    pins = []
    for match in screening.strings(document.text):
        text, site = match[0].strip("\"'"), Site(document, *match.span())
        if re.search(r"python_requires\s*=\s*$", document.text[max(0, site.start - 30) : site.start]):
            pins += pin("python", text, site, "pip")
        else:
            pins += [each for each in requirement(text, site) if each.versions]
    return _optional(pins)
