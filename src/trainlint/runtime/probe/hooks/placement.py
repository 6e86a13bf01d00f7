"""The GPUs that the program asks for. Under `--cpu`, this is also where the request is turned to the CPU."""

from __future__ import annotations

import sys
from typing import Any

from .. import core
from ..patching import Hook, after_import, observe, replace

RULES = ("hardcoded-device", "hardcoded-first-device", "global-rank-as-device", "visible-devices-too-late")
_FACTORIES = (
    "tensor as_tensor asarray zeros ones empty full eye rand randn randint randperm arange linspace logspace "
    "zeros_like ones_like empty_like full_like rand_like randn_like randint_like tril_indices triu_indices hann_window"
)
_REHEARSAL = core.settings["cpu"]
_reported: set[Any] = set()


def _gpu_index(torch: Any, device: Any) -> int | None:
    """The index that a device argument names: -1 for the current GPU, None if it is no GPU."""
    if type(device) is int:
        return device if device >= 0 else None
    if isinstance(device, (str, torch.device)) and str(device).startswith("cuda"):
        return int(str(device).partition(":")[2] or -1)
    return None


@core.guarded
def request(torch: Any, device: Any) -> bool:
    """Note a request for a device, and say whether it is for a GPU."""
    index = _gpu_index(torch, device)
    if index is not None and index >= 0:
        stack = core.user_stack()
        if (index, *stack) not in _reported:
            _reported.add((index, *stack))
            core.emit(
                "device", always=True, stack=stack, index=index, present=0 if _REHEARSAL else torch.cuda.device_count()
            )
    return index is not None


def _taking_device(torch: Any, position: int | None, keyword: str = "device") -> Hook:
    def make(original: Hook) -> Hook:
        def placed(*args: Any, **kwargs: Any) -> Any:
            if keyword in kwargs and request(torch, kwargs[keyword]) and _REHEARSAL:
                kwargs[keyword] = "cpu"
            elif position is not None and len(args) > position and request(torch, args[position]) and _REHEARSAL:
                args = (*args[:position], "cpu", *args[position + 1 :])
            return original(*args, **kwargs)

        return placed

    return make


def _moving(torch: Any, position: int) -> Hook:
    """`.cuda(device)` and `set_device(device)`, which a rehearsal leaves out."""

    def make(original: Hook) -> Hook:
        def moved(*args: Any, **kwargs: Any) -> Any:
            request(torch, args[position] if len(args) > position else kwargs.get("device"))
            return (args[0] if position else None) if _REHEARSAL else original(*args, **kwargs)

        return moved

    return make


def _parallel(torch: Any) -> Hook:
    def make(original: Hook) -> Hook:
        def built(
            self: Any, module: Any, device_ids: Any = None, output_device: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            for device in device_ids or ():
                request(torch, device)
            return original(
                self, module, *((None, None) if _REHEARSAL else (device_ids, output_device)), *args, **kwargs
            )

        return built

    return make


def _install(torch: Any) -> None:
    # `with torch.device(…)` knows the factories by identity, in a set that it builds at its first use.
    if hasattr(torch, "set_default_device"):
        __import__("torch.utils._device")
        sys.modules["torch.utils._device"]._device_constructors()
    for name in _FACTORIES.split():
        replace(torch, name, _taking_device(torch, None))
    for name in ("new_zeros", "new_ones", "new_full", "new_empty", "new_tensor"):
        replace(torch.Tensor, name, _taking_device(torch, None))
    replace(torch.Tensor, "to", _taking_device(torch, 1))
    replace(torch.nn.Module, "to", _taking_device(torch, 1))
    replace(torch, "set_default_device", _taking_device(torch, 0))
    replace(torch, "load", _taking_device(torch, 1, "map_location"))
    replace(torch.Tensor, "cuda", _moving(torch, 1))
    replace(torch.cuda, "set_device", _moving(torch, 0))
    replace(getattr(torch, "accelerator", None), "set_device_index", _moving(torch, 0))
    for cls in (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel):
        replace(cls, "__init__", _parallel(torch))


def _variable_set(environ: Any, key: str, value: str) -> None:
    if key == "CUDA_VISIBLE_DEVICES" and core.user_stack():
        torch: Any = sys.modules.get("torch")
        started = bool(hasattr(torch, "cuda") and torch.cuda.is_initialized())
        core.emit("visible-devices", always=True, value=value, before=environ.get(key), cuda_started=started)


@after_import("os", rules=RULES)
def _variables(os: Any) -> None:
    observe(type(os.environ), "__setitem__", before=_variable_set)


after_import("torch", rules=None if _REHEARSAL else RULES)(_install)
