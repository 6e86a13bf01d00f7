"""The process in which LibCST parses. Its parser is native code, and no `except` catches a crash of that."""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from threading import Lock
from typing import IO

import msgspec

from trainlint.errors import Mishap, Unreadable
from trainlint.sources.python import ir

READY = b"trainlint's parser is ready\n"
TOO_MUCH = "it is too large or too deeply nested for the parser"
_START = (
    "import gc, sys; gc.disable(); sys.stderr = sys.stdout; sys.path[:] = sys.argv[1:]\n"
    f"from {__package__}.lean_libcst import load; load()\n"
    f"from {__package__}.parser import serve; serve()"
)


class Reply(msgspec.Struct):
    module: ir.Module | None = None
    refusal: tuple[str, int, int] | None = None  # a cause, a line and a column
    fault: str = ""


def send(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(len(data).to_bytes(8, "big") + data)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    header = pipe.read(8)
    data = pipe.read(size := int.from_bytes(header, "big"))
    if len(header) < 8 or len(data) < size:
        raise EOFError
    return data


class _Parser:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._is_ready = False
        self._lock = Lock()
        atexit.register(self._stop)

    def start(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            command = [sys.executable, "-E", "-c", _START, *_import_path()]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                cwd=os.path.dirname(__file__),
            )  # fmt: skip
        return self._process

    def _stop(self) -> None:
        process, self._process, self._is_ready = self._process, None, False
        if process:
            with suppress(OSError), process:
                process.kill()

    def lower(self, text: str) -> ir.Module:
        with self._lock:
            # A process that has served before may have died of something else than this text.
            had_served = self._is_ready
            reply = self._ask(text) or (self._ask(text) if had_served else None)
        if reply is None:
            raise Mishap(TOO_MUCH)
        if reply.module is None:
            raise Unreadable(*reply.refusal) if reply.refusal else RuntimeError(reply.fault)
        return reply.module

    def _ask(self, text: str) -> Reply | None:
        process, reply = self.start(), None
        assert process.stdin and process.stdout
        try:
            if not self._is_ready:
                _await_start(process.stdout)
                self._is_ready = True
            with suppress(OSError, EOFError):
                send(process.stdin, text.encode())
                reply = msgspec.msgpack.decode(receive(process.stdout), type=Reply)
        finally:
            if reply is None:  # also after Ctrl-C, when its answer would be taken for the next one
                self._stop()
        return reply


def _await_start(output: IO[bytes]) -> None:
    """What comes first is the chatter of a `.pth` file, or a traceback."""
    line = b"it printed nothing"
    for line in output:
        if line.endswith(READY):
            return
    raise RuntimeError(f"the parser did not start: {line.decode(errors='replace').strip()}")


def _import_path() -> list[str]:
    """Ours, without the working directory, which holds the linted project, unless we are installed there."""
    homes = {os.path.dirname(each.__path__[0]) for each in (msgspec, sys.modules["trainlint"])}
    return [path for path in map(os.path.abspath, sys.path) if path != os.getcwd() or path in homes]


@cache
def _parser_of(pid: int) -> _Parser:
    """A forked worker must not talk to its parent's parser."""
    return _Parser()


def start_early() -> None:
    """Let it import LibCST while the caller does other work. A failure to start shows at the first file."""
    parser = _parser_of(os.getpid())
    with suppress(OSError), parser._lock:
        parser.start()


def lower(text: str) -> ir.Module:
    return _parser_of(os.getpid()).lower(text)
