"""One line per finding."""

from trainlint.findings import Finding, Location
from trainlint.output.text import plain


def address(location: Location) -> str:
    cell = f":cell {location.cell}" if location.cell else ""
    return f"{plain(location.path)}{cell}:{location.line}:{location.column}"


def render(finding: Finding) -> str:
    return f"{address(finding.location)}: {finding.code} {plain(finding.message)}"
