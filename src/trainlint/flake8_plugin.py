"""The flake8 plugin, registered as `TRN`."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from trainlint import api
from trainlint.engine import workers
from trainlint.errors import Unreadable, UsageError
from trainlint.output.text import plain
from trainlint.sources.python.parse import python_text
from trainlint.sources.workspace import Workspace


class Plugin:
    """Opt-in rules and targets come from trainlint's own settings, because `--select=TRN` would switch all on."""

    def __init__(self, tree: ast.AST, filename: str, lines: list[str]) -> None:
        # Asking for `tree` is what makes flake8 run a plugin once per file.
        self._filename = "stdin.py" if filename in ("-", "stdin") else filename
        self._text = "".join(lines)

    @staticmethod
    def parse_options(options: object) -> None:
        """Called as a run of flake8 starts, and so forgets what an earlier one in this process read."""
        workers.keep_what_is_read()

    def _unsaved(self) -> dict[str, str]:
        with suppress(Unreadable):
            if python_text(Workspace({}).read(Path(self._filename))) == self._text:
                return {}
        return {self._filename: self._text}

    def run(self) -> Iterator[tuple[int, int, str, Any]]:
        try:
            report = api.check([self._filename], sources=self._unsaved())
        except Exception as error:  # an exception would abort the whole flake8 run
            cause = str(error) if isinstance(error, UsageError) else f"internal fault: {error!r}"
            yield 1, 0, f"TRN001 not checked: {plain(cause)}", type(self)
            return
        for finding in report.findings:
            at = finding.location
            yield at.line, at.column - 1, f"{finding.code} {plain(finding.message)}", type(self)
        for fault in report.summary.faults:
            yield 1, 0, f"TRN001 not fully checked: {plain(fault.reason)}", type(self)
