"""Fixes that add a line. Each uses only names that are sure to be bound where the line goes."""

from trainlint.analysis import order
from trainlint.analysis.events import Call, Event
from trainlint.analysis.optimization import optimizer_steps
from trainlint.analysis.values import leaves
from trainlint.checks.registry import Hazard
from trainlint.environment.model import Environment
from trainlint.findings import Fix
from trainlint.fixes.code import Code
from trainlint.fixes.registry import fixer
from trainlint.sources.python import ir


def _assigned_to(code: Code, call: Call) -> str:
    statement = code.statement(call.site.start) if call.site.document is code.document else None
    return (
        ir.spelling(statement.targets[0]) if isinstance(statement, ir.Assign) and statement.value is call.node else ""
    )


@fixer("clip-without-unscale")
def unscale_first(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    clip = hazard.at
    if not isinstance(clip, Event):
        return None
    # If the clip ran more often than the step, a second `unscale_` would raise.
    steps = [
        step.call
        for step in optimizer_steps(code.trace_of(clip))
        if step.scaler
        and step.call.index > clip.index
        and (step.call.context.loops, step.call.context.stack) == (clip.context.loops, clip.context.stack)
        if order.compatible(step.call, clip)
    ]
    statement = code.statement(clip.site.start)
    if (
        len(steps) != 1
        or not steps[0].node
        or not statement
        or any(map(order.varies, dict(order.extra_guards(steps[0], clip))))
    ):
        return None
    optimizer = ir.spelling(steps[0].node.args[0].value)
    edit = code.insert_before(statement, f"{steps[0].subject}.unscale_({optimizer})") if optimizer else None
    return Fix("unsafe", "unscale the gradients first", (edit,)) if edit else None


@fixer("missing-set-epoch")
def tell_the_epoch(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    sampler, place = hazard.at, hazard.related[0][0]
    site = place.site if isinstance(place, Event) else place
    if not isinstance(sampler, Call) or not site or site.document is not code.document:
        return None
    path, loop = code.path_to(site.start), code.statement(site.start)
    if not (isinstance(loop, ir.Loop) and isinstance(loop.target, ir.Name) and loop.body):
        return None
    if not isinstance(loop.subject, ir.Call) or ir.last_name(loop.subject.func) not in ("range", "trange"):
        return None
    loaders = (
        call
        for call in code.trace_of(sampler).calls("loader")
        if sampler.result in leaves(call.argument("sampler", 3) or call.callee)
    )
    made_in = code.path_to(sampler.site.start)
    name, loader = _assigned_to(code, sampler), next((_assigned_to(code, call) for call in loaders), "")
    if name and any(block is made_in[-1][0] for block, _ in path):
        line = f"{name}.set_epoch({loop.target.id})"
    elif loader and _function(made_in) is _function(path):  # the sampler is one of several, or has no name
        inner = code.indent(loop.body[0]) or ""
        deeper = inner + inner.removeprefix(code.indent(loop) or "")
        test = f"hasattr({loader}.sampler, {code.quote('set_epoch', loop.start)})"
        line = f"if {test}:\n{deeper}{loader}.sampler.set_epoch({loop.target.id})"
    else:
        return None
    edit = code.insert_before(loop.body[0], line)
    return Fix("unsafe", "call `set_epoch` at the start of each epoch", (edit,)) if edit else None


def _function(path: list[tuple[list[ir.Stmt], int]]) -> ir.Stmt | None:
    return next((block[at] for block, at in reversed(path) if isinstance(block[at], ir.Function)), None)


@fixer("missing-resize-embeddings")
def resize(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    added, loaded = hazard.at, hazard.related[0][0]
    if not isinstance(added, Call) or not isinstance(loaded, Call) or not (model := _assigned_to(code, loaded)):
        return None
    tokenizer = added.subject if added.receiver else _assigned_to(code, added)
    path = code.path_to(loaded.site.start)
    while (
        path[1:]
        and isinstance(path[-2][0][path[-2][1]], ir.With)
        and not any(each is path[-1][0] for each, _ in code.path_to(added.site.start))
    ):
        path.pop()  # what a `with` block binds is still bound after it
    block, last = path[-1]
    for call in (added, *code.trace_of(added).calls("adds-tokens")):
        holders = [
            at for each, at in code.path_to(call.site.start) if each is block and call.site.document is code.document
        ]
        if not holders:
            return None
        last = max(last, *holders)
    edit = code.insert_after(block[last], f"{model}.resize_token_embeddings(len({tokenizer}))") if tokenizer else None
    return Fix("unsafe", "resize the model's token table", (edit,)) if edit else None
