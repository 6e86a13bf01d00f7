from trainlint.analysis.events import Call
from trainlint.analysis.values import string
from trainlint.checks.registry import Hazard
from trainlint.environment.model import Environment
from trainlint.findings import Fix
from trainlint.fixes.code import Code
from trainlint.fixes.registry import fixer

_OTHER = {"--local_rank": "--local-rank", "--local-rank": "--local_rank"}


@fixer("local-rank-flag")
def declare_both(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    """Both spellings have the same `dest`, so nothing else changes."""
    call = hazard.at
    if not isinstance(call, Call) or not call.node or call.method != "add_argument":
        return None
    for value, argument in zip(call.args, call.node.args, strict=False):
        if other := _OTHER.get(string(value) or ""):
            edit = code.replace(argument.end, argument.end, f", {code.quote(other, argument.start)}")
            return Fix("safe", f"declare `{other}` too", (edit,))
    return None
