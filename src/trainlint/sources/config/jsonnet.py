"""JSON and Jsonnet. Literals, `local`s and joined strings are resolved; any other value is left as computed."""

import re
from collections import ChainMap

from pygments.lexers.jsonnet import JsonnetLexer

from trainlint.errors import Unreadable
from trainlint.sources.config.tokens import Token, tokens
from trainlint.sources.config.tree import Entry, Node
from trainlint.sources.document import Document, Site

_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_ENDS = {",", ";", "}", "]", ")", ""}
_WORDS = {"true": True, "false": False, "null": None}
Locals = ChainMap[str, Node]


def parse(document: Document) -> Node:
    reader = _Reader(document)
    tree = reader.expression(ChainMap())
    if reader.next.text:
        raise reader.unexpected()
    return tree


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document = document
        end = Token("", Site(document, len(document.text), len(document.text)))
        self._pending = [end, *reversed(tokens(document, JsonnetLexer()))]
        self._last = end

    @property
    def next(self) -> Token:
        return self._pending[-1]

    def _take(self) -> Token:
        if not self.next.text:
            raise self.unexpected()
        self._last = self._pending.pop()
        return self._last

    def unexpected(self) -> Unreadable:
        what = f"`{self.next.text[:20]}`" if self.next.text else "end of file"
        return Unreadable(f"unexpected {what}", *self._document.position(self.next.site.start))

    def _since(self, start: int) -> Site:
        return Site(self._document, start, max(start, self._last.site.end))

    def expression(self, scope: Locals) -> Node:
        start, parts, unused = self.next.site.start, [], []
        while self.next.text not in _ENDS:
            token = self._take()
            if token.text == "local":
                scope = scope.new_child()
                unused.append(self._binding(scope))
                while self._take().text == ",":
                    unused.append(self._binding(scope))
            elif token.text == "assert":
                self.expression(scope)
                if self.next.text == ";":
                    self._take()
            else:
                parts.append(self._container(token, scope) if token.text in _CLOSERS else _atom(token, scope))
        # A `local` object is walked even if only computed values use it.
        return _combine(parts, [node for node in unused if node.kind != "scalar"], self._since(start))

    def _binding(self, scope: Locals) -> Node:
        name = self._take().text
        if self.next.text == "(":
            scope[name] = Node("computed", self.next.site)
            return self.expression(self._parameters(scope))
        self._take()
        scope[name] = self.expression(scope)
        return scope[name]

    def _parameters(self, scope: Locals) -> Locals:
        """Hide the `local`s that a function's parameters shadow."""
        site = self._container(self._take(), scope).site
        return scope.new_child({name: Node("computed", site) for name in re.findall(r"\w+", site.text)})

    def _container(self, opener: Token, scope: Locals) -> Node:
        node = Node("mapping" if opener.text == "{" else "sequence", opener.site)
        scope = scope.new_child()
        while self.next.text != _CLOSERS[opener.text]:
            if self.next.text == ",":
                self._take()
            elif self.next.text in _ENDS:
                raise self.unexpected()
            elif node.kind == "sequence":
                node.items.append(self.expression(scope))
            else:
                self._field(node, scope)
        self._take()
        node.site = self._since(opener.site.start)
        if opener.text == "(":
            node.kind = "computed"
        return node

    def _field(self, node: Node, scope: Locals) -> None:
        if self.next.text == "local":
            self._take()
            node.items.append(self._binding(scope))
        elif re.fullmatch(r"\+?:+", self._pending[-2].text):
            key, _ = self._take(), self._take()
            node.entries.append(Entry(key.bare, key.site, self.expression(scope)))
        else:
            node.items.append(self.expression(scope))


def _atom(token: Token, scope: Locals) -> Node:
    if token.quoted:
        return Node("scalar", token.site, token.bare)
    if token.text in _WORDS:
        return Node("scalar", token.site, _WORDS[token.text])
    if re.fullmatch(r"-?\d{1,18}", token.text):
        return Node("scalar", token.site, int(token.text))
    return scope.get(token.text) or Node("computed", token.site)


def _combine(parts: list[Node], others: list[Node], site: Site) -> Node:
    if len(parts) == 1 and not others:
        return parts[0]
    if len(parts) == 3 and isinstance(text := parts[0].scalar, str) and parts[2].kind == "scalar":
        if parts[1].site.text == "+" and len(text) < 1000:
            return Node("scalar", site, f"{text}{parts[2].scalar}")
        if parts[1].site.text == "%":
            return Node("scalar", site, re.sub("%[ds]", lambda _: str(parts[2].scalar), text, count=1))
    if len(parts) == 1 and parts[0].kind == "mapping":
        return Node("mapping", site, entries=parts[0].entries, items=[*parts[0].items, *others])
    return Node("computed", site, items=[*others, *(part for part in parts if part.kind != "scalar")])
