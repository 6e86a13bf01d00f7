"""One tree for YAML, JSON, Jsonnet and TOML, with the place of every key and value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from trainlint.sources.document import Site

Scalar = bool | int | float | str | None


class Entry(NamedTuple):
    key: str
    site: Site
    value: Node


class Node(Struct, eq=False):
    """An anchor or a `local` makes one node the value of several keys."""

    kind: Literal["scalar", "mapping", "sequence", "computed"]
    site: Site
    scalar: Scalar = None
    entries: list[Entry] = []
    items: list[Node] = []  # of a computed value: the containers inside it

    def get(self, *keys: str) -> Node | None:
        node = next((entry.value for entry in reversed(self.entries) if entry.key == keys[0]), None)
        return node.get(*keys[1:]) if node and keys[1:] else node

    def walk(self) -> Iterator[Node]:
        """Each node once, however often it is referred to."""
        seen, pending = set(), [self]
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                yield node
                pending += reversed([*(entry.value for entry in node.entries), *node.items])

    def strings(self) -> Iterator[tuple[str, Site]]:
        return ((node.scalar, node.site) for node in self.walk() if isinstance(node.scalar, str))
