"""Assignments to names like `requires_grad`, with the tensors that they leave as they were."""

from __future__ import annotations

from typing import Any

from .. import core
from ..patching import after_import, observe


@after_import("torch", rules=["requires-grad-typo"])
def _install(torch: Any) -> None:
    def assigned(result: None, owner: Any, name: str, value: Any) -> None:
        if name.startswith("re") and ("grad" in name or "gard" in name) and isinstance(value, int):
            tensors = [owner] if isinstance(owner, torch.Tensor) else list(owner.parameters())
            contrary = sum(each.requires_grad != bool(value) for each in tensors)
            core.emit("grad-flag", wanted=bool(value), tensors=len(tensors), contrary=contrary)

    observe(torch.nn.Module, "__setattr__", after=assigned)
    observe(torch.nn.Parameter, "__setattr__", after=assigned)
