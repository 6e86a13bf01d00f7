"""The text that a finding's lines and columns refer to, for any kind of file."""

import os
from pathlib import Path

from trainlint.errors import Unreadable
from trainlint.findings import Location
from trainlint.sources import notebook
from trainlint.sources.kinds import Kind, kind_of
from trainlint.sources.python.parse import python_text
from trainlint.sources.workspace import Workspace


def lines_around(workspace: Workspace, at: Location) -> list[str]:
    """All lines of the file, or of the notebook's cell. Empty if it cannot be read."""
    path = Path(os.path.abspath(at.path))

    def read() -> dict[int | None, list[str]]:
        if kind_of(path) is Kind.NOTEBOOK:
            return {number: text.split("\n") for number, text in notebook.cells(workspace, path).items()}
        is_python = kind_of(path) in (Kind.PYTHON, None)
        return {None: (python_text(workspace.read(path)) if is_python else workspace.document(path).text).split("\n")}

    try:
        return workspace.memo(("lines", path), read).get(at.cell, [])
    except Unreadable:
        return []
