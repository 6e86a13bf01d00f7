"""Layers that a module keeps in plain containers, and how many of them it has registered."""

from __future__ import annotations

import atexit
import sys
import weakref
from typing import Any

from .. import core
from ..patching import after_import, observe

_PLAIN = (list, tuple, dict)
_stored: list[tuple[Any, str, Any]] = []  # the module, the attribute, and the stack that set it
_changed = {"since": False}


def _members(value: Any, depth: int = 3) -> list[Any]:
    if not (isinstance(value, _PLAIN) and depth):
        return [value]
    parts = value.values() if isinstance(value, dict) else value
    return [each for part in parts for each in _members(part, depth - 1)]


@after_import("torch", rules=["unregistered-submodules"])
def _install(torch: Any) -> None:
    def assigned(module: Any, name: str, value: Any) -> None:
        if isinstance(value, _PLAIN) and core.user_path(_file_of(module)) and core.detailed():
            _stored.append((weakref.ref(module), name, core.user_stack()))
            _changed["since"] = True

    def count() -> None:
        """Containers are filled after they are stored, so they are counted once the program uses a network."""
        _changed["since"] = False
        for reference, name, stack in _stored:
            module = reference()
            held = _members(vars(module).get(name)) if module is not None else []
            layers = [each for each in held if isinstance(each, torch.nn.Module)]
            if layers:
                registered = {id(each) for each in module.modules()}
                known = {id(each) for each in module.parameters()}
                lost = {
                    id(each): each.numel() for layer in layers for each in layer.parameters() if id(each) not in known
                }
                facts = {"layers": len(layers), "missing": sum(id(each) not in registered for each in layers)}
                core.emit("plain-container", module, True, stack, name=name, parameters=sum(lost.values()), **facts)

    def used(*args: Any, **kwargs: Any) -> None:
        if _changed["since"]:
            count()

    observe(torch.nn.Module, "__setattr__", before=assigned)
    observe(torch.nn.Module, "__call__", before=used)
    observe(torch.optim.Optimizer, "__init__", before=used)
    core.before_stopping.append(count)
    atexit.register(core.guarded(count))


def _file_of(module: Any) -> str:
    return getattr(sys.modules.get(type(module).__module__), "__file__", None) or "<unknown>"
