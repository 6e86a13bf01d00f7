"""The torch release that a README asks for. It counts only where no pin file names one."""

import re
from pathlib import Path

from trainlint.environment.pins import Pin, pin, series
from trainlint.errors import Unreadable
from trainlint.sources.document import Site
from trainlint.sources.workspace import Workspace

_EXACT = re.compile(r"(?i)(?<![\w/.-])(?:py)?torch ?(==?|>=?) ?(\d+\.\d+(?:\.\d+)?)(?![\w.]*\w)")


def stated(workspace: Workspace, folder: Path) -> list[Pin]:
    """From the nearest README that names exactly one release. Several, or a lower bound, say that others work too."""
    for each in workspace.upwards(folder):
        try:
            document = workspace.document(each / "README.md")
        except Unreadable:
            continue
        found = list(_EXACT.finditer(document.text))
        if found and len({match[2] for match in found}) == 1 and all(match[1][0] == "=" for match in found):
            return pin("torch", series(found[0][2]), Site(document, *found[0].span()), "readme")
        if found:
            break
    return []
