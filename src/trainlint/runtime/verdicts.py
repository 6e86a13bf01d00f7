"""Gives each finding its verdict, and turns failed bounds checks that no finding explains into findings."""

import linecache
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from trainlint import catalogue
from trainlint.checks.registry import registry
from trainlint.findings import Finding, Location, Related
from trainlint.recording import Frame, Record, Recording, Verdict, VerdictName, confirmed, out_of_range

_BOUNDS = {
    "lookup": ("untied-embedding-size", "give the table a row for every id, or find where this id comes from"),
    "labels": ("label-out-of-range", "pass a void label as `ignore_index`, remap it, or give the head more classes"),
}


class Judged(Finding, frozen=True, kw_only=True):
    verdict: VerdictName
    evidence: str


class Judgement(Struct):
    findings: list[Judged]
    left_out: int  # findings in files that the run did not load


def judge(findings: Sequence[Finding], recording: Recording, named: set[str]) -> Judgement:
    """`named` are the files on the command line, which count as loaded even if the program never started."""
    loaded = named | {path for each in recording.of("loaded") for path in each["paths"]}
    loaded |= {path for each in recording.records for path, _ in each.stack}
    loaded |= {each["path"] for each in recording.of("opened")}
    relevant = [each for each in findings if each.location.path in loaded or each.rule in registry().pins]
    judged = [_with(each, verdict_of(each, recording)) for each in relevant]
    return Judgement([*judged, *_unexplained(recording, judged)], len(findings) - len(relevant))


def _with(finding: Finding, verdict: Verdict) -> Judged:
    return Judged(**asdict(finding), verdict=verdict.name, evidence=verdict.evidence)


def verdict_of(finding: Finding, recording: Recording) -> Verdict:
    judge_rule = registry().verdicts.get(finding.rule)
    if judge_rule is None:
        return Verdict("static-only", "this rule has nothing to observe in a run")
    verdict = judge_rule(finding, recording)
    if verdict is None:
        ran = recording.ran(finding.location)
        verdict = Verdict("not-observed", "the line ran") if ran else Verdict("not-reached", "the line did not run")
    if verdict.name == "not-observed" and recording.rehearsal and finding.rule in registry().needs_gpu:
        return Verdict("static-only", "a rehearsal without a GPU cannot show this")
    return verdict


def _whole_line(frame: Frame) -> Location:
    path, line = frame
    text = linecache.getline(path, line).rstrip()
    return Location(path, None, line, len(text) - len(text.lstrip()) + 1, line, max(len(text), 1) + 1)


def _unexplained(recording: Recording, judged: list[Judged]) -> Iterator[Judged]:
    failures: dict[tuple[str, Frame], Record] = {}
    for record in recording.of(*_BOUNDS):
        if record["bad"] is not None:  # ranks that fail at the same line are one finding
            failures.setdefault((record.kind, (record.stack or [("<unknown>", 1)])[0]), record)
    evidence = [each.evidence for each in judged if each.verdict == "confirmed"]
    for (kind, frame), record in failures.items():
        sentence = out_of_range(record)
        if not any(sentence in text for text in evidence):
            name, advice = _BOUNDS[kind]
            related = tuple(
                Related("constructed here", _whole_line(each)) for each in record.origin[:1] if each != frame
            )
            message = f"{'id' if kind == 'lookup' else 'label'} {record['bad']} is outside 0 to {record['bound'] - 1}"
            finding = Finding(
                catalogue.rules()[name].code, name, "error", "high", message, advice, _whole_line(frame), related
            )
            yield _with(finding, confirmed(sentence))
