"""The linted file as fixes see it: its statements, and the edits that they are made of."""

import re
from collections.abc import Iterator
from functools import cached_property

from trainlint.analysis.events import Event
from trainlint.analysis.trace import Program, Trace
from trainlint.findings import Edit
from trainlint.sources.document import Site
from trainlint.sources.python import ir

Block = list[ir.Stmt]


def descendants(node: object) -> Iterator[ir.Node]:
    pending = [node]
    while pending:
        each = pending.pop()
        if isinstance(each, list):
            pending += each
        elif isinstance(each, ir.Node):
            yield each
            pending += [getattr(each, name) for name in each.__struct_fields__[2:]]


def end_of(node: ir.Node) -> int:
    """A compound statement's own span is only its header."""
    return max(each.end for each in descendants(node))


class Code:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.document, self.module = program.source
        self.text = self.document.text

    @cached_property
    def nodes(self) -> list[ir.Node]:
        return list(descendants(self.module.body))

    def source(self, node: ir.Node) -> str:
        return self.text[node.start : node.end]

    def trace_of(self, event: Event) -> Trace:
        traces = (*self.program.traces, *self.program.fragments)
        return next(each for each in traces if each.events[event.index : event.index + 1] == [event])

    def path_to(self, offset: int) -> list[tuple[Block, int]]:
        """The blocks around a place, outermost first, each with the index of the statement that holds it."""
        path, blocks = [], [self.module.body]
        while found := [(b, at) for b in blocks for at, each in enumerate(b) if each.start <= offset < end_of(each)]:
            path.append(found[0])
            holder = found[0][0][found[0][1]]
            parts = (holder, *getattr(holder, "handlers", ()))
            blocks = [getattr(part, name, []) for part in parts for name in ("body", "orelse", "final")]
        return path

    def statement(self, offset: int) -> ir.Stmt | None:
        path = self.path_to(offset)
        return path[-1][0][path[-1][1]] if path else None

    def indent(self, statement: ir.Node) -> str | None:
        """None if it is not first on its line, where no line can be put beside it."""
        before = self.text[self.text.rfind("\n", 0, statement.start) + 1 : statement.start]
        return None if before.strip() or self.text.startswith("elif", statement.start) else before

    def lines(self, statement: ir.Node) -> tuple[int, int] | None:
        """The whole lines of a statement, with its comments. None if it shares them."""
        indent = self.indent(statement)
        if indent is None:
            return None
        # What follows may be its closing brackets, and statements that lowering drops, such as `pass`.
        rest = re.compile(rf"[ \t]*(?:#.*)?(?:\n|\Z)(?:(?:[ \t]*\n)*{indent}[ \t]+\S.*(?:\n|\Z))*")
        match = rest.match(self.text, end_of(statement))
        return (statement.start - len(indent), match.end()) if match else None

    def replace(self, start: int, end: int, content: str) -> Edit:
        return Edit(Site(self.document, start, end).location(), content)

    def insert_before(self, statement: ir.Node, line: str) -> Edit | None:
        indent = self.indent(statement)
        at = statement.start - len(indent or "")
        return None if indent is None else self.replace(at, at, f"{indent}{line}\n")

    def insert_after(self, statement: ir.Node, lines: str) -> Edit | None:
        """`lines` come without the first one's indentation, and without the last line end."""
        span = self.lines(statement)
        if span is None:
            return None
        text = f"{self.indent(statement)}{lines}"
        return self.replace(span[1], span[1], f"{text}\n" if self.text[span[1] - 1] == "\n" else f"\n{text}")

    def add_argument(self, call: ir.Call, argument: str) -> Edit | None:
        last = call.args[-1] if call.args else None
        if last is None or isinstance(last.value, ir.Comprehension):
            return None
        return self.replace(last.end, last.end, f", {argument}")

    def quote(self, text: str, offset: int) -> str:
        """In the style of the file, unless the line already has that quote and may be an f-string."""
        mark = max("\"'", key=self.text.count)
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        mark = "\"'".replace(mark, "") if f"f{mark}" in line else mark
        return f"{mark}{text}{mark}"
