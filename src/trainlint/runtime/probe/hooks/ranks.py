"""What each rank of a distributed program reads, writes and waits for."""

from __future__ import annotations

import os
import sys
from typing import Any

from .. import core
from ..patching import after_import, note_creation, observe

_COLLECTIVES = (
    "barrier monitored_barrier all_reduce reduce broadcast broadcast_object_list gather gather_object all_gather"
    " all_gather_object all_gather_into_tensor reduce_scatter reduce_scatter_tensor all_to_all all_to_all_single"
    " scatter scatter_object_list"
)


@after_import("torch", rules=["missing-set-epoch"])
def _samplers(torch: Any) -> None:
    def started(sampler: Any) -> None:
        order = [sampler.epoch, getattr(sampler, "seed", 0)]
        core.emit("sampler-pass", sampler, order=order, shuffle=bool(getattr(sampler, "shuffle", True)))

    note_creation(torch.utils.data.DistributedSampler)
    observe(torch.utils.data.DistributedSampler, "__iter__", before=started)


@after_import("torch", rules=["ddp-without-sampler"])
def _loaders(torch: Any) -> None:
    whole = (torch.utils.data.RandomSampler, torch.utils.data.SequentialSampler)

    def started(loader: Any) -> None:
        sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
        if isinstance(sampler, whole):
            core.emit("loader-pass", loader, samples=len(sampler), total=len(loader.dataset))

    note_creation(torch.utils.data.DataLoader)
    observe(torch.utils.data.DataLoader, "__iter__", before=started)


@after_import("torch", rules=["collective-in-rank-branch"])
def _collectives(torch: Any) -> None:
    def watch(name: str) -> None:
        observe(
            torch.distributed,
            name,
            before=lambda *args, **kwargs: core.emit("collective", name=name),
            after=lambda *args, **kwargs: core.emit("collective-done", name=name),
        )

    for name in _COLLECTIVES.split():
        watch(name)


def _wrote(path: Any) -> None:
    path = getattr(path, "name", path) if hasattr(path, "write") else path
    if isinstance(path, (str, os.PathLike)):
        core.emit("wrote", always=True, file=os.path.abspath(path))


@after_import("torch", rules=["all-ranks-save"])
def _saves(torch: Any) -> None:
    for owner in (torch, torch.jit):
        observe(owner, "save", before=lambda *args, **kwargs: _wrote(args[1] if args[1:] else kwargs.get("f")))


@after_import("safetensors", rules=["all-ranks-save"])
def _safetensors(safetensors: Any) -> None:
    observe(safetensors, "serialize_file", before=lambda _, filename, *args, **kwargs: _wrote(filename))


def _audited(event: str, args: Any) -> None:
    if event == "open" and isinstance(args[1], str) and "w" in args[1]:
        core.guarded(_wrote)(args[0])


@after_import("argparse", rules=["local-rank-flag"])
def _parsers(argparse: Any) -> None:
    observe(argparse.ArgumentParser, "error", before=lambda _, message: core.emit("parser-error", text=message[:300]))


@after_import("torch", rules=["global-rank-as-device"])
def _local_rank(torch: Any) -> None:
    given = os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or ""
    if given.isdecimal():
        core.emit("local-rank", always=True, stack=[], index=int(given))


@after_import("sys", rules=["all-ranks-save"])
def _opened_files(_: Any) -> None:
    sys.addaudithook(_audited)
