"""Spreads files over processes. A worker that dies costs the file that it was reading, and no other."""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from trainlint.engine.jobs import Job, Outcome
from trainlint.sources.python.ir import MAX_RECURSION

if TYPE_CHECKING:
    from trainlint.engine.linter import Linter

FILES_PER_WORKER = 12  # below this, starting a process costs more than it saves
MAX_WORKERS = 4  # unless asked for more; on the largest projects each takes 300 MB with its parser
BATCH = 8
_linter: "Linter | None" = None
_kept: "dict[Path | None, Linter] | None" = None


def keep_what_is_read() -> None:
    """From now on, calls in this process share what they read: for a host that lints one file per call."""
    global _kept
    _kept = {}


def lint(
    jobs: list[Job], buffers: Mapping[Path, str | bytes], cache: Path | None, workers: int | None
) -> Iterator[tuple[Job, Outcome]]:
    if not jobs:
        return
    count = min(workers or min(_cores(), MAX_WORKERS, len(jobs) // FILES_PER_WORKER), len(jobs))
    with _tuned():  # imported here because a warm run needs none of the analysis
        from trainlint.sources.python import parser_process

        if count <= 1 and any(job.path.suffix == ".py" for job in jobs):
            parser_process.start_early()
        from trainlint.engine.linter import Linter
        from trainlint.environment import target

    for texts in {job.target for job in jobs}:
        target.parse(texts)
    if count > 1:
        yield from _in_processes(jobs, buffers, cache, count)
        return
    kept = {} if _kept is None or buffers else _kept
    linter = kept.get(cache) or kept.setdefault(cache, Linter(buffers, cache))
    for job in jobs:
        with _tuned():
            outcome = linter.lint(job)
        yield job, outcome


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _tuned() -> Iterator[None]:
    """Trees are deep, and collecting cycles while one is being built takes a third of the time."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, MAX_RECURSION))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


def _start(buffers: Mapping[Path, str | bytes], cache: Path | None) -> None:
    from trainlint.engine.linter import Linter

    global _linter
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    _linter = Linter(buffers, cache)


def _work(batch: list[Job]) -> list[Outcome]:
    assert _linter
    with _tuned():
        return [_linter.lint(job) for job in batch]


def _in_processes(
    jobs: list[Job], buffers: Mapping[Path, str | bytes], cache: Path | None, count: int
) -> Iterator[tuple[Job, Outcome]]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    size = max(1, min(BATCH, len(jobs) // count))
    while jobs:
        # Neighbours import the same modules, so a batch is a run of them.
        batches, jobs = [jobs[at : at + size] for at in range(0, len(jobs), size)], []
        pool = ProcessPoolExecutor(count, initializer=_start, initargs=(dict(buffers), cache))
        try:
            results = pool.map(_work, batches)
            while batches:
                outcomes = next(results)
                yield from zip(batches.pop(0), outcomes, strict=True)
        except BrokenProcessPool:
            # With one worker and one file at a time, the file that kills it is the first without a result.
            jobs = [job for batch in batches for job in batch]
            if count == size == 1:
                yield jobs.pop(0), Outcome(fault="the process that was checking it died")
            count = size = 1
        finally:
            pool.shutdown(cancel_futures=True)
