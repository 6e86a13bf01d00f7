"""Parses in a process of its own, since no `except` catches a crash of LibCST's native parser."""

import gc
import os
import sys

import msgspec

from trainlint.errors import Unreadable
from trainlint.sources.python import ir

# It imports from where we do, but never from the working directory, which holds the linted project.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class _Reply(msgspec.Struct):
    module: ir.Module | None = None
    failure: tuple[str, int, int] = ("it is too large or too deeply nested for the parser", 1, 1)


def lower(text: str) -> ir.Module:
    import subprocess

    paths = [path for path in sys.path if os.path.abspath(path) != os.getcwd()]
    done = subprocess.run([sys.executable, "-I", "-c", _START, *paths], input=text.encode(), capture_output=True)
    reply = _Reply() if done.returncode else msgspec.msgpack.decode(done.stdout, type=_Reply)
    if reply.module is None:
        raise Unreadable(*reply.failure)
    return reply.module


def serve() -> None:
    from trainlint.sources.python.parse import lower_here

    gc.disable()
    sys.setrecursionlimit(ir.MAX_RECURSION)
    try:
        reply = _Reply(lower_here(sys.stdin.buffer.read().decode()))
    except Unreadable as error:
        reply = _Reply(None, (error.cause, error.line, error.column))
    sys.stdout.buffer.write(msgspec.msgpack.encode(reply))
