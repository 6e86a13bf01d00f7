"""What library names mean, from the tables in `rules/vocabulary/`."""

import re
from functools import cache, lru_cache

from trainlint import catalogue
from trainlint.analysis.events import Call
from trainlint.analysis.values import Value

Row = tuple[int, str, str]  # its place in the tables, where a later row wins; a kind; and the slot of its argument
Wild = tuple[str, str, str, Row]  # a pattern, cut before its first `*` and after its last


def _fills(middle: str, name: str, head: str, tail: str) -> bool:
    """`*` stays within one part of a dotted name, and `**` crosses dots."""
    pattern = re.escape(middle).replace(r"\*\*", ".*").replace(r"\*", "[^.]*")  # few differ, so few are compiled
    return len(name) >= len(head + tail) and bool(re.fullmatch(pattern, name[len(head) : len(name) - len(tail)]))


class Vocabulary:
    def __init__(self) -> None:
        self._renames: dict[str, str] = {}
        self._patterns: dict[str, list[tuple[str, str, str]]] = {}
        self._spellings: dict[str, tuple[dict[str, list[Row]], list[Wild]]] = {}
        self._words: dict[str, list[str]] = {}
        self._found: dict[str, dict[str, str]] = {}
        self._kinds: dict[tuple[str, str], frozenset[str]] = {}
        for table in catalogue.tables("vocabulary"):
            self._renames.update(table.get("renames", {}))
            for kind, patterns in table.get("kinds", {}).items():
                self._add(kind, dict.fromkeys(patterns, ""))
            for kind, slots in table.get("arguments", {}).items():
                self._add(kind, slots)
            for concept, words in table.get("words", {}).items():
                self._words.setdefault(concept, []).extend(words)
        self._renamed = tuple(self._renames)
        declared = (name for facts in catalogue.table("libraries").values() for name in facts.get("imports", ()))
        self.libraries = frozenset({*self._patterns, *declared})

    def _add(self, kind: str, slots: dict[str, str]) -> None:
        for pattern, slot in slots.items():
            self._patterns.setdefault(pattern.partition(".")[0], []).append((pattern, kind, slot))

    def canonical(self, name: str) -> str:
        for old, new in self._renames.items() if name.startswith(self._renamed) else ():
            if name.startswith(old) and name[len(old) : len(old) + 1] in ("", "."):
                name = new + name[len(old) :]
        return name

    def _spelled_out(self, root: str) -> tuple[dict[str, list[Row]], list[Wild]]:
        """A library's plain names, and its patterns with a `*`."""
        if root not in self._spellings:
            exact, wild = self._spellings[root] = {}, []
            for number, (pattern, kind, slot) in enumerate(self._patterns.get(root, ())):
                for each in catalogue.spellings(pattern):
                    if "*" in each:
                        first, last = each.index("*"), each.rindex("*") + 1
                        wild.append((each[:first], each[first:last], each[last:], (number, kind, slot)))
                    else:
                        exact.setdefault(each, []).append((number, kind, slot))
        return self._spellings[root]

    def _lookup(self, name: str) -> dict[str, str]:
        if name not in self._found:
            canonical = self.canonical(name)
            root = canonical.partition(".")[0]
            # A pattern that starts with `**` is for any library; one that starts with a dot, for a method.
            matches: dict[str, str] = {}
            for key in ("**", root) if root else ("",):
                exact, wild = self._spelled_out(key)
                rows = exact.get(canonical, []) + [
                    row
                    for head, middle, tail, row in wild
                    if canonical.endswith(tail) and canonical.startswith(head) and _fills(middle, canonical, head, tail)
                ]
                matches |= {kind: slot for _, kind, slot in sorted(rows)}
            self._found[name] = {kind: slot for kind, slot in matches.items() if f"not-{kind}" not in matches}
        return self._found[name]

    def kinds(self, name: str, method: str = "") -> frozenset[str]:
        kinds = self._kinds.get((name, method))
        if kinds is None:
            kinds = self._kinds[name, method] = frozenset(self._lookup(name or f".{method}"))
        return kinds

    def argument(self, call: Call, kind: str) -> Value | None:
        """The argument that the tables name for this kind of call, as `keyword`, `keyword@position` or `a|b@1`."""
        keywords, _, position = self._lookup(call.name or f".{call.method}").get(kind, "").partition("@")
        found = (call.argument(keyword, int(position) if position else None) for keyword in keywords.split("|"))
        return next(filter(None, found), None)

    def sounds_like(self, concept: str, text: str) -> bool:
        """Whether a name suggests a concept. Words are matched against its `snake_case` form."""
        return bool(_words(tuple(self._words[concept])).search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()))


@cache
def _words(words: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(words)})(?![a-z])")


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary()


def argument(call: Call, kind: str) -> Value | None:
    return vocabulary().argument(call, kind)


@lru_cache(maxsize=2**16)
def sounds_like(concept: str, text: str) -> bool:
    return vocabulary().sounds_like(concept, text)
