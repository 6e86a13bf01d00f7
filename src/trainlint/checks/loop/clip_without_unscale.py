from collections.abc import Iterator

from trainlint.analysis.gradients import clips, mentions, scaled_at, shown
from trainlint.analysis.optimization import is_resolved
from trainlint.analysis.trace import Trace
from trainlint.analysis.values import ancestors
from trainlint.analysis.vocabulary import argument
from trainlint.checks.loop.recorded import on_line, scale_at
from trainlint.checks.registry import Hazard, check, verdict
from trainlint.environment.model import Environment
from trainlint.findings import Finding
from trainlint.recording import Recording, Verdict, confirmed, not_observed


@check("clip-without-unscale")
def clip_without_unscale(trace: Trace, env: Environment) -> Iterator[Hazard]:
    for clip in clips(trace):
        backward = scaled_at(trace, clip)
        if backward is None or backward.scaler is None or (clip.receiver and mentions("accelerator", clip.receiver)):
            continue
        limit = argument(clip, "clips")
        if limit and any("reads-scale" in each.kinds for each in ancestors(limit)):  # the limit is scaled to match
            continue
        scaler = shown(backward.scaler, "the scaler")
        yield Hazard(
            clip,
            "error",
            f"the gradients are clipped while {scaler} still scales them, so they end up far smaller than the limit",
            f"call `unscale_(optimizer)` on {scaler} before clipping, once per step",
            [(backward.call, "scales the gradients")],
            "high" if is_resolved(backward.scaler, "scaler") else "medium",
        )


@verdict("clip-without-unscale", needs_gpu=True)
def clipped_while_scaled(finding: Finding, run: Recording) -> Verdict | None:
    seen = on_line(run, finding, "clip")
    for clip in seen:
        if (factor := scale_at(run, clip)) != 1:
            norm = f" to a norm of {clip['norm']:.4g}" if clip["norm"] else ""
            return confirmed(f"gradients that were scaled by {factor:g}{norm} were clipped, {clip.when}")
    return not_observed(f"the gradients were not scaled at any of {len(seen)} clippings") if seen else None
