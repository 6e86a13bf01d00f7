"""SARIF 2.1.0, as GitHub's code scanning takes it."""

import os
from pathlib import Path
from urllib.parse import quote

from trainlint import catalogue
from trainlint.findings import Finding, Location, Report
from trainlint.output import json_
from trainlint.sources.paths import shown
from trainlint.version import VERSION

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def _message(text: str, at: Location | None = None) -> dict[str, str]:
    """Brackets would start a link, and braces a placeholder."""
    where = f"cell {at.cell}, line {at.line}: " if at and at.cell else ""
    return {"text": (where + text).translate(str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"}))}


def _location(at: Location, root: Path) -> dict[str, object]:
    uri = quote(os.fsencode(shown(at.path, root)))
    # A line within a cell is no line of the notebook's file.
    numbers = (1, 1, 1, 1) if at.cell else (at.line, at.column, at.end_line, at.end_column)
    region = dict(zip(("startLine", "startColumn", "endLine", "endColumn"), numbers, strict=True))
    return {"physicalLocation": {"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}, "region": region}}


def _result(finding: Finding, root: Path) -> dict[str, object]:
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message(f"{finding.message}. Help: {finding.help}.", finding.location),
        "locations": [_location(finding.location, root)],
        "relatedLocations": [
            {"id": number, **_location(each.location, root), "message": _message(each.message, each.location)}
            for number, each in enumerate(finding.related, 1)
        ],
        "properties": {"confidence": finding.confidence},
    }


def render(report: Report, root: Path) -> str:
    rules = [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": rule.name.replace("-", " ")},
            "fullDescription": {"text": rule.summary},
            "help": {"text": rule.page, "markdown": rule.page},
        }
        for rule in catalogue.rules().values()
    ]
    unchecked = (*report.summary.skipped, *report.summary.faults)
    notices = [{"level": "warning", "message": _message(f"{each.path}: {each.reason}")} for each in unchecked]
    run = {
        "tool": {"driver": {"name": "trainlint", "version": VERSION, "rules": rules}},
        "invocations": [{"executionSuccessful": not report.summary.faults, "toolExecutionNotifications": notices}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, root) for finding in report.findings],
    }
    return json_.render({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})
