"""The flake8 plugin, registered as `TRN`."""

import ast
from collections.abc import Iterator
from typing import Any

from trainlint import api
from trainlint.errors import UsageError
from trainlint.output.text import plain


class Plugin:
    """Opt-in rules and targets come from trainlint's own settings, because `--select=TRN` would switch all on."""

    def __init__(self, tree: ast.AST, filename: str, lines: list[str]) -> None:
        # Asking for `tree` is what makes flake8 run a plugin once per file.
        self._filename = "stdin.py" if filename in ("-", "stdin") else filename
        self._text = "".join(lines)

    def run(self) -> Iterator[tuple[int, int, str, Any]]:
        try:
            report = api.check([self._filename], sources={self._filename: self._text})
        except Exception as error:  # an exception would abort the whole flake8 run
            cause = str(error) if isinstance(error, UsageError) else f"internal fault: {error!r}"
            yield 1, 0, f"TRN001 not checked: {plain(cause)}", type(self)
            return
        for finding in report.findings:
            at = finding.location
            yield at.line, at.column - 1, f"{finding.code} {plain(finding.message)}", type(self)
        for fault in report.summary.faults:
            yield 1, 0, f"TRN001 not fully checked: {plain(fault.reason)}", type(self)
