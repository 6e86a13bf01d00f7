"""Dilated convolutions, with the cuDNN that ran them."""

from __future__ import annotations

from typing import Any

from .. import core
from ..patching import Hook, after_import, note_creation, observe
from .process import cudnn_version


@after_import("torch", rules=["dilation-old-cudnn"])
def _install(torch: Any) -> None:
    layer = torch.nn.modules.conv._ConvNd

    def watching(position: int) -> Hook:
        def convolved(result: Any, *args: Any, **kwargs: Any) -> None:
            given = args[position] if len(args) > position else kwargs.get("dilation", 1)
            dilation = given if isinstance(given, int) else max(given)
            if dilation > 1:
                cudnn = cudnn_version(torch) if result.is_cuda and torch.backends.cudnn.enabled else ""
                core.emit(
                    "dilation", core.calling_object(layer), dilation=dilation, cudnn=cudnn, device=str(result.device)
                )

        return convolved

    note_creation(layer)
    for dimensions in "123":
        observe(torch.nn.functional, f"conv{dimensions}d", after=watching(5))
        observe(torch.nn.functional, f"conv_transpose{dimensions}d", after=watching(7))
