"""Starts the program under the probe, watches it, and leaves no process behind."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

import psutil

from trainlint.diagnosis import signatures
from trainlint.errors import UsageError
from trainlint.findings import Finding
from trainlint.recording import Recording
from trainlint.runtime.log import Log

Ending = Literal["finished", "crashed", "steps", "backwards", "out-of-range", "timeout", "interrupted", "no-probe"]
GRACE = 5.0  # seconds for the other ranks to reach their own stop
HANDSHAKE = 5.0  # seconds that a Python process may run before the probe must have spoken
_BOOT = Path(__file__).parent / "probe" / "boot"
_PYTHON = re.compile(r"(python|pypy)[\d.]*(\.exe)?", re.IGNORECASE)


@dataclass
class Trial:
    command: list[str]
    steps: int = 20
    timeout: float | None = None
    cpu: bool = False
    allow_writes: bool = False


@dataclass
class Result:
    recording: Recording
    ending: Ending
    exit_code: int | None
    steps: int
    crash: signatures.Reading = field(default_factory=signatures.Reading)  # what its standard error shows


def launch(trial: Trial, findings: Sequence[Finding], progress: Callable[[int], None] = lambda step: None) -> Result:
    if _skips_probe(trial.command):
        return Result(Recording([], trial.cpu), "no-probe", None, 0)
    with tempfile.TemporaryDirectory(prefix="trainlint-run-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        environment = _environment(trial, findings, folder)
        log = Log(folder)
        with _interruptible() as interrupted:
            try:
                # In a session of its own, Ctrl-C reaches only us, and the program's handlers save nothing.
                process = psutil.Popen(trial.command, env=environment, start_new_session=True, stderr=subprocess.PIPE)
            except OSError as error:
                raise UsageError(f"cannot start {trial.command[0]}: {error.strerror}") from None
            copier = threading.Thread(target=_pass_on, args=(process.stderr, folder / "stderr"), daemon=True)
            copier.start()
            try:
                ending = _watch(trial, process, log, interrupted, progress)
                exit_code = process.poll()
            finally:
                _end_all(process, environment["TRAINLINT_PROBE"])
        copier.join(GRACE)
        log.refresh()
        with (folder / "stderr").open("rb") as errors:
            crash = signatures.read(errors) if ending == "crashed" else signatures.Reading()
        records = log.records()
        gpus = _gpu_count() if any(each.kind == "visible-devices" for each in records) else 0
        return Result(Recording(records, trial.cpu, gpus), ending, exit_code, log.step, crash)


def _pass_on(errors: IO[bytes], copy: Path) -> None:
    """The program's standard error is shown as it comes, and kept in case it crashes."""
    with errors, copy.open("wb") as file:
        while data := os.read(errors.fileno(), 65536):
            with suppress(OSError):  # a closed pipe or a full disk must not block the program
                file.write(data)
                sys.stderr.buffer.write(data)
                sys.stderr.buffer.flush()


def _gpu_count() -> int:
    """Once the program has hidden GPUs from itself, only the driver can say how many there are."""
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return sum(line.startswith("GPU ") for line in listed.stdout.splitlines())


def _skips_probe(command: list[str]) -> bool:
    """`python -I`, `-E` and `-S` would train to the end, unwatched, and overwrite checkpoints."""
    for word in command[1:] if _PYTHON.fullmatch(Path(command[0]).name) else ():
        if re.match(r"-[bBdiOqsuvP]*[IES]", word):
            return True
        if not word.startswith("-") or word in ("-m", "-c"):
            break
    return False


def _environment(trial: Trial, findings: Sequence[Finding], folder: Path) -> dict[str, str]:
    watched: dict[str, dict[str, list[object]]] = {}
    for finding in findings:
        entry = watched.setdefault(os.path.realpath(finding.location.path), {"lines": [], "rules": []})
        entry["lines"].append(finding.location.line)
        entry["rules"].append(finding.rule)
    (folder / "watched.json").write_text(json.dumps(watched))
    settings = {
        "folder": str(folder),
        "launcher": os.getpid(),
        "started": (folder / "watched.json").stat().st_mtime,
        "steps": trial.steps,
        "cpu": trial.cpu,
        "divert": bool(trial.steps or trial.timeout) and not trial.allow_writes,
    }
    return {
        **os.environ,
        **({"CUDA_VISIBLE_DEVICES": ""} if trial.cpu else {}),
        "TRAINLINT_PROBE": json.dumps(settings),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_BOOT), os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "TORCH_COMPILE_DISABLE": "1",  # the bounds checks would break its graphs
    }


@contextmanager
def _interruptible() -> Iterator[list[int]]:
    """Note signals and act on them between two looks, so that a second Ctrl-C cannot cut the clean-up short."""
    received: list[int] = []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    watched = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]  # as under `nohup`
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in watched}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _watch(
    trial: Trial, process: psutil.Popen, log: Log, interrupted: list[int], progress: Callable[[int], None]
) -> Ending:
    started, first_stop = time.monotonic(), None
    first_seen: dict[int, float] = {}
    while True:
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            process.wait(0.1)
        code, now = process.poll(), time.monotonic()
        log.refresh()
        progress(log.step)
        if log.stopped:
            first_stop = first_stop or now
            if log.training <= set(log.stopped) or now - first_stop > GRACE or code is not None:
                reasons = set(log.stopped.values())
                return "out-of-range" if "out-of-range" in reasons else "steps" if "steps" in reasons else "backwards"
        elif code is not None:
            return "no-probe" if not log.has_handshake else "crashed" if code else "finished"
        if interrupted:
            return "interrupted"
        if trial.timeout and now - started > trial.timeout:
            return "timeout" if log.has_handshake else "no-probe"
        if not log.has_handshake and any(
            now - first_seen.setdefault(pid, now) > HANDSHAKE for pid in _pythons(process)
        ):
            return "no-probe"


def _family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def _pythons(process: psutil.Process) -> Iterator[int]:
    for each in _family(process):
        with suppress(psutil.Error):
            if _PYTHON.fullmatch(Path(each.exe()).name):
                yield each.pid


def _end_all(process: psutil.Popen, mark: str) -> None:
    """`torchrun` gives its ranks sessions of their own, so they are also known by the variable that they inherit."""
    for _ in range(5):  # one of them may be starting another
        marked = (each for each in psutil.process_iter(["environ"]) if mark in (each.info["environ"] or {}).values())
        doomed = {*_family(process), *marked}
        for each in doomed:
            with suppress(psutil.Error):
                each.kill()  # a gentler signal is what makes Lightning and job scripts save a checkpoint
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if not doomed:
            return
        time.sleep(0.05)
