"""GitHub Actions' workflow commands, which become annotations."""

from pathlib import Path

from trainlint.findings import Finding
from trainlint.output.concise import address
from trainlint.output.text import plain
from trainlint.sources.paths import shown


def _data(text: str) -> str:
    return plain(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def render(finding: Finding, root: Path) -> str:
    at = finding.location
    properties: dict[str, object] = {"title": f"{finding.code} {finding.rule}"}
    properties["file"] = shown(at.path, root)
    if not at.cell:
        properties |= {"line": at.line, "endLine": at.end_line}
    if not at.cell and at.line == at.end_line:
        properties |= {"col": at.column, "endColumn": at.end_column}
    listed = ",".join(
        f"{key}={_data(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    related = "".join(f"\n{address(each.location)}: {each.message}" for each in finding.related)
    body = _data(f"{address(at)}: {finding.message}{related}\nhelp: {finding.help}")
    return f"::{'notice' if finding.severity == 'note' else finding.severity} {listed}::{body}"
