"""How a fix makes itself known."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from trainlint import fixes
from trainlint.checks.registry import Hazard, registrar
from trainlint.environment.model import Environment
from trainlint.findings import Fix
from trainlint.fixes.code import Code

Fixer = Callable[[Hazard, Code, Environment], Fix | None]
_fixers: dict[str, Fixer] = {}


def fixer(rule: str) -> Callable[[Fixer], Fixer]:
    """Called only for a hazard that lies in the linted file itself. None means that no edit is sure to be right."""
    return registrar(_fixers, rule)


@cache
def fixers() -> dict[str, Fixer]:
    for module in iter_modules(fixes.__path__):
        import_module(f"{fixes.__name__}.{module.name}")
    return _fixers
