"""The report of `trainlint run`, for people."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from trainlint.output.diagnosis import cause_lines
from trainlint.output.full import Full
from trainlint.output.text import counted, plain
from trainlint.recording import VerdictName
from trainlint.runtime.report import RunFacts, RunReport

_ENDINGS = {
    "finished": "The program finished after {steps}.",
    "crashed": "The program failed with exit status {code} after {steps}; its own error is above.",
    "steps": "Stopped after {steps}.",
    "backwards": "Stopped at the limit on backward passes, after {steps}.",
    "out-of-range": "Stopped after {steps}, before a kernel got an index out of range.",
    "timeout": "Stopped at the timeout, after {steps}.",
    "interrupted": "Interrupted after {steps}.",
    "no-probe": "The probe never loaded, so nothing was observed. It gets in through PYTHONPATH, which "
    "`python -I`, `-E` and `-S` ignore, and which a script or a container may overwrite.",
}


def render(report: RunReport, full: Full) -> str:
    order = get_args(VerdictName)
    # What was confirmed comes last, where the eye lands.
    findings = sorted(report.findings, key=lambda each: -order.index(each.verdict))
    blocks = [full.render(each, (each.verdict, each.evidence)) for each in findings]
    blocks += [line for cause in report.causes for line in (*cause_lines(cause, cause is report.causes[0]), "")]
    counts = Counter(each.verdict for each in findings)
    tally = ", ".join(f"{counts[name]} {name}" for name in order if counts[name]) or "No findings"
    return "\n".join(["", *blocks, *map(plain, _facts(report.run)), f"{tally}."])


def _some(paths: list[str]) -> str:
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")


def _facts(run: RunFacts) -> Iterator[str]:
    yield _ENDINGS[run.ending].format(steps=counted(run.steps, "optimizer step"), code=run.exit_code)
    if run.error:
        yield f"  {run.error}"
    if run.torch:
        machine = f"{run.gpus}, CUDA {run.cuda}, cuDNN {run.cudnn or 'absent'}" if run.gpus else "no GPU was used"
        ranks = f", {run.ranks} ranks" if run.ranks > 1 else ""
        yield f"Ran with torch {run.torch} on Python {run.python}{ranks}; {machine}; torch.compile was off."
    elif run.ending != "no-probe":
        yield "The program never imported torch."
    if run.rehearsal:
        yield "This was a rehearsal (--cpu): CUDA calls went to the CPU, which hides faults that mix devices."
    if run.diverted:
        yield f"Written to a scratch folder and discarded (--allow-writes keeps them): {_some(run.diverted)}."
    if run.kept:
        yield f"Not deleted, though the program asked: {_some(run.kept)}."
    if run.findings_left_out:
        yield f"Left out: {counted(run.findings_left_out, 'finding')} in files that this run did not load."
    for fault in run.probe_faults[:3]:
        yield f"A hook of the probe failed, so some events may be missing: {fault}"
