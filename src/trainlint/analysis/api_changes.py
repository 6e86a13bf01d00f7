"""The tables in `rules/api/`: what libraries added, deprecated and removed, and when."""

from functools import cache
from typing import Literal

import msgspec

from trainlint import catalogue
from trainlint.analysis.vocabulary import vocabulary


class Change(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """About a `symbol`; or a `keyword` of it or of a `method`; or an `idiom` that the analysis recognises."""

    library: str
    source: str
    instead: str
    symbol: str = ""
    method: str = ""
    keyword: str = ""
    idiom: Literal["", "async-keyword", "scalar-index"] = ""
    added: str = ""
    deprecated: str = ""
    removed: str = ""
    effect: str = ""  # what happens, where "warns" or "fails" is not the whole story

    @property
    def title(self) -> str:
        owner = self.symbol or f".{self.method}"
        return f"`{self.keyword}=` of `{owner}`" if self.keyword else f"`{owner}`"


class Changes:
    def __init__(self) -> None:
        rows = [{"library": table["library"], **row} for table in catalogue.tables("api") for row in table["change"]]
        self.all = msgspec.convert(rows, list[Change])
        self.idioms = {change.idiom: change for change in self.all if change.idiom}
        self._by_name: dict[str, list[Change]] = {}
        for change in self.all:
            if not change.idiom:
                name = vocabulary().canonical(change.symbol) or f".{change.method}"
                self._by_name.setdefault(name, []).append(change)
        self._symbols: dict[str, Change | None] = {}

    def of_symbol(self, name: str) -> Change | None:
        if name not in self._symbols:
            found = self._by_name.get(vocabulary().canonical(name), ())
            self._symbols[name] = next((change for change in found if not change.keyword), None)
        return self._symbols[name]

    def of_call(self, name: str, method: str) -> list[Change]:
        """The changes that only a call shows: to its keywords, or to a method."""
        found = self._by_name.get(vocabulary().canonical(name) or f".{method}", ())
        return [change for change in found if change.keyword or change.method]


@cache
def changes() -> Changes:
    return Changes()
