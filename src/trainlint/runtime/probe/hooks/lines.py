"""Whether the lines of the findings ran, and what they raised or warned of."""

from __future__ import annotations

import functools
import json
import os
import sys
import threading
import warnings
from types import FrameType
from typing import Any

from .. import core
from ..patching import Hook, observe, replace, wanted

with open(os.path.join(core.settings["folder"], "watched.json")) as _file:
    _watched: dict[str, set[int]] = {path: set(lines) for path, lines in json.load(_file).items()}
_pending = {(path, line) for path, lines in _watched.items() if path.endswith(".py") for line in lines}
_configs = {path for path in _watched if not path.endswith(".py")}
_emit = core.guarded(core.emit)


@functools.lru_cache(maxsize=None)
def _watched_file(filename: str) -> str | None:
    path = core.user_path(filename)
    return path if path in _watched else None


def _on_call(frame: FrameType, event: str, arg: Any) -> Any:
    return _on_line if _watched_file(frame.f_code.co_filename) else None


def _on_line(frame: FrameType, event: str, arg: Any) -> Any:
    place = (_watched_file(frame.f_code.co_filename) or "", frame.f_lineno)
    if event == "exception" and place[1] in _watched[place[0]] and arg[0] is not StopIteration:
        _emit("raised", stack=[place], error=f"{arg[0].__name__}: {core.guarded(_first_line)(arg[1])}")
    elif event == "line" and place in _pending:
        _pending.discard(place)
        _emit("ran", always=True, stack=[place])
    # Tracing slows every call, so it ends once the last watched line is over.
    elif event == "line" and (not core.detailed() or (not _pending and place[1] not in _watched[place[0]])):
        sys.settrace(None)
    return _on_line


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0][:300]


def _warned(message: object) -> None:
    stack = core.user_stack()[:1]
    if stack and stack[0][1] in _watched.get(stack[0][0], ()):
        core.emit("warning", stack=stack, text=_first_line(message))


def _noting(warn: Hook) -> Hook:
    """Python's filters hide most deprecation warnings, so they are noted before the filters apply."""

    def noted(message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any) -> Any:
        core.guarded(_warned)(message)
        return warn(message, category, stacklevel + 1, *args, **kwargs)

    return noted


def _opened(file: Any, *args: Any, **kwargs: Any) -> None:
    path = os.path.realpath(file) if isinstance(file, (str, os.PathLike)) else None
    if path in _configs:
        core.emit("opened", always=True, path=path)


if _pending and sys.gettrace() is None:
    threading.settrace(_on_call)
    sys.settrace(_on_call)
if _configs:
    sys.addaudithook(lambda event, args: core.guarded(_opened)(*args) if event == "open" else None)
if wanted(["deprecated-api"]):
    replace(warnings, "warn", _noting)
    observe(warnings, "_showwarnmsg", before=lambda shown: _warned(shown.message))  # those that come from C++
