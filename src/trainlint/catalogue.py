"""Reads what ships under `rules/`: a page per rule, and the fact tables."""

import re
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from trainlint.errors import unknown


class Rule(NamedTuple):
    code: str
    name: str
    summary: str
    opt_in: bool
    page: str


@cache
def folder() -> Path:
    return Path(import_module("trainlint.catalog").__path__[0])


@cache
def rules() -> dict[str, Rule]:
    """Every rule by name, in the order of the codes. A page is what makes a rule exist."""
    found = {}
    for path in sorted(folder().glob("TRN*.md")):
        page = path.read_text(encoding="utf-8")
        title, summary, _ = page.split("\n\n", 2)
        _, code, name = title.split()
        found[name] = Rule(code, name, " ".join(summary.split()), summary.startswith("Opt-in"), page)
    return found


def matching(selector: str) -> list[Rule]:
    """The rules that a code, a prefix of one, a name or `ALL` stands for."""
    upper = selector.upper()
    return [
        rule
        for rule in rules().values()
        if upper in ("ALL", rule.name.upper()) or (re.fullmatch(r"TRN\d*", upper) and rule.code.startswith(upper))
    ]


def select(selectors: Iterable[str]) -> set[str]:
    names: set[str] = set()
    for selector in selectors:
        if not (found := matching(selector)):
            raise unknown("rule", selector, [*rules(), *(rule.code for rule in rules().values())])
        names.update(rule.name for rule in found)
    return names


@cache
def table(name: str) -> dict[str, Any]:
    return tomli.loads((folder() / f"{name}.toml").read_text(encoding="utf-8"))


def tables(subfolder: str) -> list[dict[str, Any]]:
    return [table(f"{subfolder}/{path.stem}") for path in sorted((folder() / subfolder).glob("*.toml"))]


def spellings(pattern: str) -> list[str]:
    """`a{b,c{d,e}}` is ab, acd and ace."""
    current = [""]
    opened: list[tuple[list[str], list[str]]] = []  # for each brace, what precedes it and its finished choices
    for token in re.findall(r"[{,}]|[^{,} ]+", pattern):
        if token == "{":
            opened.append((current, []))
            current = [""]
        elif token == ",":
            opened[-1][1].extend(current)
            current = [""]
        elif token == "}":
            heads, choices = opened.pop()
            current = [head + choice for head in heads for choice in (*choices, *current)]
        else:
            current = [each + token for each in current]
    return current
