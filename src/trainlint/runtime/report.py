"""Lints a program's project, runs it, and gathers the report."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

from trainlint import api
from trainlint.diagnosis.report import Cause, causes_in
from trainlint.findings import Summary
from trainlint.runtime.launcher import Ending, Trial, launch
from trainlint.runtime.verdicts import Judged, judge
from trainlint.sources.paths import shown
from trainlint.sources.workspace import Workspace


class RunFacts(Struct):
    command: list[str]
    ending: Ending
    exit_code: int | None
    error: str | None
    steps: int
    ranks: int
    rehearsal: bool
    python: str | None
    torch: str | None
    cuda: str | None
    cudnn: str | None
    gpus: str | None
    diverted: list[str]
    kept: list[str]
    findings_left_out: int
    probe_faults: list[str]


class RunReport(Struct, kw_only=True):
    version: int = 1
    findings: list[Judged]
    summary: Summary
    run: RunFacts
    causes: list[Cause]

    @property
    def exit_status(self) -> int:
        if any(finding.verdict == "confirmed" for finding in self.findings):
            return 1
        return {"crashed": 2, "no-probe": 2, "interrupted": 130}.get(self.run.ending, 0)


def _project(scripts: list[Path]) -> Path:
    """The project root if something marks it, since the working directory may be a home folder."""
    folder = scripts[0].parent if scripts else Path.cwd()
    root = Workspace({}).root(folder)
    return root if any(os.path.lexists(root / mark) for mark in (".git", "pyproject.toml")) else folder


def run(trial: Trial, progress: Callable[[int], None], **options: Any) -> RunReport:
    files = [Path(os.path.realpath(word)) for word in trial.command[1:] if os.path.isfile(word)]
    scripts = [path for path in files if path.suffix == ".py"]
    report = api.check([_project(scripts), *scripts], jobs=None, baseline=False, **options)
    result = launch(trial, report.findings, progress)
    recording = result.recording
    judgement = judge(report.findings, recording, set(map(shown, files)))

    def distinct(kind: str, key: str) -> list[Any]:
        return list(dict.fromkeys(each[key] for each in recording.of(kind)))

    errors = [each["error"] for each in recording.of("crash") if each.stack]
    facts = RunFacts(
        command=trial.command,
        ending=result.ending,
        exit_code=result.exit_code,
        error=errors[0] if errors and result.ending == "crashed" else None,
        steps=result.steps,
        ranks=len(distinct("rank", "rank")) or 1,
        rehearsal=trial.cpu,
        **{name: recording.fact(name) for name in ("python", "torch", "cuda", "cudnn", "gpus")},
        diverted=distinct("diverted", "path"),
        kept=distinct("kept", "path"),
        findings_left_out=judgement.left_out,
        probe_faults=distinct("probe-fault", "error"),
    )
    causes = causes_in(result.crash, _project(scripts))
    return RunReport(findings=judgement.findings, summary=report.summary, run=facts, causes=causes)
