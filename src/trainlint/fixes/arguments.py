"""Fixes within one call: a missing argument, or a missing assignment."""

from trainlint.analysis.events import Call
from trainlint.checks.registry import Hazard
from trainlint.environment.model import Environment
from trainlint.findings import Fix
from trainlint.fixes.code import Code
from trainlint.fixes.registry import fixer
from trainlint.sources.python import ir


@fixer("dropout-ignores-mode")
def pass_the_mode(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    call = hazard.at
    if not isinstance(call, Call) or not call.node or "functional-dropout" not in call.kinds:
        return None
    around = (block[at] for block, at in code.path_to(call.site.start))
    has_self = any(
        isinstance(each, ir.Function) and each.parameters[:1] and each.parameters[0].name == "self" for each in around
    )
    edit = code.add_argument(call.node, "training=self.training") if has_self else None
    return Fix("unsafe", "pass `training=self.training`", (edit,)) if edit else None


@fixer("load-without-map-location")
def load_to_the_cpu(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    call = hazard.at
    if not isinstance(call, Call) or not call.node or call.argument("map_location", 1):
        return None
    edit = code.add_argument(call.node, f"map_location={code.quote('cpu', call.site.start)}")
    return Fix("unsafe", "load onto the CPU", (edit,)) if edit else None


@fixer("discarded-result")
def assign_it(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    call = hazard.at
    if not isinstance(call, Call) or not call.node or not isinstance(call.node.func, ir.Attribute):
        return None
    name, statement = ir.spelling(call.node.func.value), code.statement(call.site.start)
    if not name or not isinstance(statement, ir.Evaluate):
        return None
    return Fix(
        "unsafe", f"assign the result to `{name}`", (code.replace(statement.start, statement.start, f"{name} = "),)
    )
