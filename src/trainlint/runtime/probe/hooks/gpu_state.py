"""When the CUDA driver starts, and on which GPUs a checkpoint lands."""

from __future__ import annotations

from typing import Any

from .. import core
from ..patching import after_import, observe

MAX_ENTRIES = 10_000


@after_import("torch", rules=["visible-devices-too-late"])
def _driver(torch: Any) -> None:
    # `is_available()` starts the driver through this, and leaves `is_initialized()` false.
    observe(torch._C, "_cuda_getDeviceCount", after=lambda count: core.emit("driver-started", gpus=count))


@after_import("torch", rules=["load-without-map-location"])
def _loads(torch: Any) -> None:
    def loaded(result: Any, *args: Any, **kwargs: Any) -> None:
        pending = [result]
        sizes: dict[int, int] = {}
        for each in pending:
            if isinstance(each, torch.Tensor) and each.is_cuda:
                sizes[each.device.index] = sizes.get(each.device.index, 0) + each.numel() * each.element_size()
            elif isinstance(each, (dict, list, tuple)) and len(pending) < MAX_ENTRIES:
                pending += each.values() if isinstance(each, dict) else each
        current = torch.cuda.current_device() if sizes else None
        core.emit("checkpoint-loaded", always=True, gpus=sorted(sizes.items()), current=current)

    observe(torch, "load", after=loaded)
