"""Joins what a log says to the project that produced it."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct

from trainlint import api
from trainlint.diagnosis import signatures
from trainlint.diagnosis.logs import squeezed
from trainlint.findings import Finding, Summary
from trainlint.sources.discovery import Finder
from trainlint.sources.paths import shown
from trainlint.sources.workspace import Workspace


class Frame(Struct):
    path: str
    line: int


class Cause(Struct):
    summary: str
    rules: tuple[str, ...]
    log_line: int
    evidence: str
    help: str
    frames: list[Frame]  # those in the project, outermost first

    def explained_by(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings of its rules: those on the traceback's lines if there are any, else in its files, else all."""
        lines = {(frame.path, frame.line) for frame in self.frames}
        ours = [each for each in findings if each.rule in self.rules]
        spans = [(each, at) for each in ours for at in (each.location, *(part.location for part in each.related))]
        exact = [
            each
            for each, at in spans
            if any(path == at.path and at.line <= line <= at.end_line for path, line in lines)
        ]
        nearby = [each for each, at in spans if at.path in {path for path, _ in lines}]
        return list(dict.fromkeys(exact or nearby or ours))


class Diagnosis(Struct, kw_only=True):
    version: int = 1
    findings: list[Finding]
    summary: Summary
    causes: list[Cause]
    environment: dict[str, str]  # as the log shows it


def causes_in(reading: signatures.Reading, project: Path) -> list[Cause]:
    found = Finder(Workspace({}), lambda path, is_folder: False, False).find([project]) if reading.sightings else []
    files = {each.path: squeezed(each.path.as_posix()).split("/") for each in found if each.path.suffix == ".py"}
    causes = []
    for each in reading.sightings:
        frames = [Frame(shown(path), line) for name, line in each.frames if (path := _file_meant(name, files))]
        causes.append(Cause(each.summary, each.signature.rules, each.line, each.quote, each.signature.help, frames))
    return causes


def _file_meant(name: str, files: dict[Path, list[str]]) -> Path | None:
    """The log comes from another machine, so the file with the longest end of its path in common is meant."""
    parts = name.replace("\\", "/").split("/")
    shared = {
        path: len([*takewhile(bool, map(str.__eq__, parts[::-1], own[::-1]))])
        for path, own in files.items()
        if own[-1] == parts[-1]
    }
    best = sorted((path for path in shared if shared[path] == max(shared.values())), key=lambda path: len(path.parts))
    # A library's `module.py` is not the project's, unless the project is that library.
    is_library = any(part in ("site-packages", "dist-packages") or part.startswith("python3") for part in parts)
    tied = len(best) > 1 and len(best[0].parts) == len(best[1].parts)
    return best[0] if best and not tied and shared[best[0]] > 2 * is_library else None


def diagnose(stream: BinaryIO, project: Path, target: Sequence[str], **options: Any) -> Diagnosis:
    reading = signatures.read(stream)
    causes = causes_in(reading, project)
    logged = [f"{name}={value}" for name, value in reading.facts.items()]
    report = api.check([project], target=[*logged, *target], baseline=False, jobs=None, **options)
    explaining = {each for cause in causes for each in cause.explained_by(report.findings)}
    files = {frame.path for cause in causes for frame in cause.frames}
    findings = [each for each in report.findings if each in explaining or each.location.path in files]
    return Diagnosis(findings=findings, summary=report.summary, causes=causes, environment=reading.facts)
