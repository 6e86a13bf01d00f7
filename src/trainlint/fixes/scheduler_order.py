from trainlint.analysis.events import Call
from trainlint.analysis.optimization import optimizer_of, steps_of
from trainlint.checks.registry import Hazard
from trainlint.environment.model import Environment
from trainlint.findings import Fix
from trainlint.fixes.code import Code, descendants, end_of
from trainlint.fixes.registry import fixer
from trainlint.sources.python import ir


@fixer("scheduler-before-optimizer")
def move_below(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    early = hazard.at
    # Before 1.1 the other order was right, so a range that admits both gets no fix.
    if (
        not isinstance(early, Call)
        or not early.node
        or not early.receiver
        or any(pin.admits_below("1.1") for pin in env.pins("torch"))
    ):
        return None
    *outer, (block, at) = code.path_to(early.site.start)
    if not isinstance(block[at], ir.Evaluate) or not all(ir.spelling(each.value) for each in early.node.args):
        return None
    wrapper = outer[-1][0][outer[-1][1]] if outer else None
    if isinstance(wrapper, ir.If) and len(block) == 1 and not wrapper.orelse:  # `if scheduler:` moves along
        block, at = outer[-1]
    trace = code.trace_of(early)
    optimizer, _ = optimizer_of(trace, early.receiver)
    steps = steps_of(trace, optimizer) if optimizer else []
    sites = [each.site for step in steps for each in (step.call, *step.call.context.stack)]
    starts = [site.start for site in sites if site.document is code.document]
    later = [each for each in block[at + 1 :] if any(each.start <= start < end_of(each) for start in starts)]
    span, moved = code.lines(block[at]), block[at]
    # A second step of the scheduler further down means that this one is surplus, not misplaced.
    again = any(
        isinstance(each, ir.Call) and code.source(each.func) == code.source(early.node.func)
        for each in descendants(block[at + 1 :])
    )
    if not later or not span or again or isinstance(later[-1], ir.Return | ir.Function):
        return None
    # With its epoch argument, the moved call would run the schedule one epoch late.
    text = f"{code.text[moved.start : early.node.func.end]}(){code.text[early.node.end : span[1]]}".rstrip("\n")
    insertion = code.insert_after(later[-1], text)
    return (
        Fix("unsafe", "move it below the optimizer's step", (code.replace(*span, ""), insertion)) if insertion else None
    )
