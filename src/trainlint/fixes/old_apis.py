"""Renames, `async=` and `.data[0]`. All keep behaviour."""

import re

from trainlint import catalogue
from trainlint.analysis.compatibility import ApiUse
from trainlint.checks.registry import Hazard
from trainlint.environment.model import Environment
from trainlint.findings import Edit, Fix
from trainlint.fixes.code import Code
from trainlint.fixes.registry import fixer
from trainlint.sources.python import ir

_NON_BLOCKING_SINCE = "0.4"


@fixer("deprecated-api")
@fixer("removed-api")
def old_api(hazard: Hazard, code: Code, env: Environment) -> Fix | None:
    use = hazard.detail
    if not isinstance(use, ApiUse):
        return None
    change, site = use.change, use.site
    is_async = change.idiom == "async-keyword"
    # The replacement is there from the release that deprecated the old way, which the pin must guarantee.
    library, since = (
        ("torch", _NON_BLOCKING_SINCE) if is_async else (change.library, change.deprecated or change.removed)
    )
    if any(pin.admits_below(since) for pin in env.pins(library)):
        return None
    if is_async and _is_transfer_keyword(code, site.start):
        return Fix("safe", "write `non_blocking=`", (code.replace(site.start, site.end, "non_blocking"),))
    if change.idiom == "scalar-index" and (tail := re.search(r"data\s*\[\s*0\s*\]$", site.text)):
        return Fix("safe", "write `.item()`", (code.replace(site.start + tail.start(), site.end, "item()"),))
    new = catalogue.table("renames").get(change.symbol) if not change.keyword else None
    edits = _rename(code, use, change.symbol.rpartition(".")[2], new) if new else []
    return Fix("safe", f"write `{str(new).removeprefix('builtins.')}`", tuple(edits)) if edits else None


def _is_transfer_keyword(code: Code, offset: int) -> bool:
    calls = (node for node in code.nodes if isinstance(node, ir.Call))
    transfers = (call for call in calls if ir.last_name(call.func) in ("cuda", "to", "type", "copy_"))
    return any(argument.keyword and argument.start == offset for call in transfers for argument in call.args)


def _rename(code: Code, use: ApiUse, old: str, new: str) -> list[Edit]:
    site, builtin = use.site, new.removeprefix("builtins.")
    if use.how == "attribute" and site.text.endswith(old):
        if builtin == new:
            return [code.replace(site.end - len(old), site.end, new)]
        return [] if builtin in _bound_names(code) else [code.replace(site.start, site.end, builtin)]
    imports = [node for node in code.nodes if isinstance(node, ir.Import) and node.name == old and not node.level]
    if builtin != new or len(imports) != 1:
        return []
    (imported,) = imports
    names = [node for node in code.nodes if isinstance(node, ir.Name) and node.id == old]
    mentions = len(re.findall(rf"\b{old}\b", code.text))
    # The old name stays bound where it may be exported, or is also used in some other way, or the new one is taken.
    is_local = names and mentions == len(names) + 1 and code.document.path.name != "__init__.py"
    if imported.alias or (
        is_local and new not in _bound_names(code) and not re.search(rf"(?<![.\w]){new}\b", code.text)
    ):
        return [code.replace(node.start, node.end, new) for node in (imported, *([] if imported.alias else names))]
    return [code.replace(imported.start, imported.end, f"{new} as {old}")]


def _bound_names(code: Code) -> set[str]:
    functions = (node for node in code.nodes if isinstance(node, ir.Function))
    local = {name for each in functions for name in (*each.assigned, *(part.name for part in each.parameters))}
    return {*code.module.touching, *local}
