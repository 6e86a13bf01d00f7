"""Runs of whole networks, with their mode and whether they built a graph."""

from __future__ import annotations

import threading
from typing import Any

from .. import core
from ..patching import Hook, after_import, replace

_running = threading.local()


def _has_graph(torch: Any, output: Any, depth: int = 3) -> bool:
    if isinstance(output, torch.Tensor):
        return output.grad_fn is not None
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, (list, tuple)) else ()
    return depth > 0 and any(_has_graph(torch, part, depth - 1) for part in parts)


def _depends_on_mode(torch: Any, layer: Any) -> bool:
    if isinstance(layer, torch.nn.modules.dropout._DropoutNd):
        return bool(layer.p)
    return isinstance(layer, (torch.nn.modules.batchnorm._BatchNorm, torch.nn.RReLU))


@after_import("torch", rules=["eval-without-eval-mode", "train-mode-not-restored", "eval-without-no-grad"])
def _install(torch: Any) -> None:
    @core.guarded
    def ran(network: Any, output: Any) -> None:
        if core.detailed() and not isinstance(network, torch.nn.modules.loss._Loss):
            layers = [each for each in network.modules() if _depends_on_mode(torch, each)]
            core.emit(
                "network-run",
                type=type(network).__name__,
                training=bool(network.training),
                layers=len(layers),
                layers_training=sum(each.training for each in layers),
                graph=_has_graph(torch, output),
            )

    def outermost(original: Hook) -> Hook:
        def called(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if getattr(_running, "active", False):
                return original(self, *args, **kwargs)
            _running.active = True
            try:
                output = original(self, *args, **kwargs)
            finally:
                _running.active = False
            ran(self, output)
            return output

        return called

    replace(torch.nn.Module, "__call__", outermost)
