"""The report of `trainlint diagnose`, for people."""

from collections.abc import Iterator

from trainlint.diagnosis.report import Cause, Diagnosis
from trainlint.output import concise
from trainlint.output.full import Full
from trainlint.output.text import plain

MAX_SHOWN = 5


def cause_lines(cause: Cause, is_first: bool) -> Iterator[str]:
    yield plain(f"{'Cause' if is_first else 'Also'}: {cause.summary}.")
    yield plain(f"  log line {cause.log_line}: {cause.evidence}")
    if cause.frames:
        yield plain(f"  in your code: {' -> '.join(f'{frame.path}:{frame.line}' for frame in cause.frames[-6:])}")
    yield f"  help: {cause.help}"


def render(diagnosis: Diagnosis, full: Full) -> str:
    lines, others = [], list(diagnosis.findings)
    for cause in diagnosis.causes:
        explaining = cause.explained_by(diagnosis.findings)
        lines += [*cause_lines(cause, cause is diagnosis.causes[0]), ""]
        lines += (
            map(full.render, explaining[:MAX_SHOWN]) if explaining else ["No finding in the project explains it.\n"]
        )
        lines += map(concise.render, explaining[MAX_SHOWN:])
        others = [each for each in others if each not in explaining]
    if others:
        lines += ["Other findings in these files, which are not the cause:", *map(concise.render, others), ""]
    if diagnosis.environment:
        lines.append(f"From the log: {', '.join(' '.join(pair) for pair in diagnosis.environment.items())}.")
    return "\n".join(lines if diagnosis.causes else [*lines, "The log shows no known cause."]).rstrip()
