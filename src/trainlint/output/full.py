"""A finding with its lines of source."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from trainlint.errors import Unreadable
from trainlint.findings import Finding, Location
from trainlint.output.concise import address
from trainlint.output.text import plain
from trainlint.sources.kinds import Kind, kind_of
from trainlint.sources.python.parse import python_text
from trainlint.sources.workspace import Workspace

MAX_WIDTH = 160
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
Style = Callable[[str, str], str]


class Full:
    def __init__(self, buffers: Mapping[Path, str | bytes], style: Style = lambda text, _: text) -> None:
        self._workspace = Workspace(buffers)
        self._style = style

    def render(self, finding: Finding, *notes: tuple[str, str]) -> str:
        colour = _COLOURS[finding.severity]
        width = max(len(str(each.line)) for each in (finding.location, *(each.location for each in finding.related)))
        lines = [f"{self._style(f'{finding.severity}[{finding.code}]', colour)} {plain(finding.message)}"]
        lines += self._excerpt(finding.location, "-->", "^", "", width, colour)
        for related in finding.related:
            lines += self._excerpt(related.location, ":::", "-", related.message, width, "blue")
        lines += [f"{' ' * width} = {name}: {plain(text)}" for name, text in (("help", finding.help), *notes)]
        return "\n".join([*lines, ""])

    def _excerpt(self, at: Location, arrow: str, mark: str, label: str, width: int, colour: str) -> Iterator[str]:
        gutter = " " * width
        yield f"{gutter}{arrow} {address(at)}"
        line = self._line(at)
        if not line:
            return
        start, end = at.column - 1, at.end_column - 1 if at.end_line == at.line else len(line)
        left = max(0, start - MAX_WIDTH // 2) if len(line) > MAX_WIDTH else 0  # minified JSON is one long line
        pieces = (line[left:start], line[start:end], line[end:])
        before, marked, after = (plain(piece[:MAX_WIDTH].replace("\t", "    ")) for piece in pieces)
        yield f"{gutter} |"
        yield f"{at.line:>{width}} | {before}{marked}{after}".rstrip()
        underline = f"{mark * max(1, len(marked))} {plain(label)}".rstrip()
        yield f"{gutter} | {' ' * len(before)}{self._style(underline, colour)}"

    def _line(self, at: Location) -> str:
        path, workspace = Path(os.path.abspath(at.path)), self._workspace

        def lines() -> list[str]:
            is_python = kind_of(path) in (Kind.PYTHON, None)
            return (python_text(workspace.read(path)) if is_python else workspace.document(path).text).split("\n")

        try:
            return workspace.memo(("lines", path), lines)[at.line - 1]
        except (Unreadable, IndexError):
            return ""
