"""Autograd graphs: whether a loss reaches any weight, and how many earlier graphs are still alive."""

from __future__ import annotations

import itertools
import weakref
from typing import Any, Iterator

from .. import core
from ..patching import after_import, observe

_MARKED_NODES = 32  # a total may hold the loss from before it was divided or scaled


class _Mark:
    """Lives in the nodes of one graph, and so exactly as long as the last of them."""


def _losses(tensors: Any = None, *args: Any, **kwargs: Any) -> list[Any]:
    return list(tensors) if isinstance(tensors, (list, tuple)) else [tensors]


def _nodes(losses: list[Any]) -> Iterator[Any]:
    pending = [each.grad_fn for each in losses if each.grad_fn is not None]
    seen = set(pending)
    for node in pending:
        yield node
        fresh = {each for each, _ in node.next_functions if each is not None} - seen
        seen |= fresh
        pending += fresh


@after_import("torch", rules=["loss-detached"])
def _reach(torch: Any) -> None:
    def starting(*args: Any, **kwargs: Any) -> None:
        if core.detailed():
            leaves = (getattr(node, "variable", None) for node in _nodes(_losses(*args, **kwargs)))
            core.emit("loss", reaches_weights=any(isinstance(each, torch.nn.Parameter) for each in leaves))

    observe(torch.autograd, "backward", before=starting)


@after_import("torch", rules=["graph-retained"])
def _retention(torch: Any) -> None:
    alive: weakref.WeakSet[_Mark] = weakref.WeakSet()

    def starting(*args: Any, **kwargs: Any) -> None:
        if core.detailed():
            core.emit("graphs", alive=len(alive))
            mark = _Mark()
            alive.add(mark)
            for node in itertools.islice(_nodes(_losses(*args, **kwargs)), _MARKED_NODES):
                if not hasattr(node, "variable"):  # a weight's node may serve every pass
                    node.metadata["trainlint"] = mark

    def added(total: Any, *args: Any, **kwargs: Any) -> None:
        """For an evaluation, which has no backward pass to count at."""
        if type(total) is torch.Tensor and total.grad_fn is not None and total.numel() == 1:
            core.emit("graph-added")

    observe(torch.autograd, "backward", before=starting)
    for name in ("__add__", "__iadd__"):
        observe(torch.Tensor, name, after=added)
