"""Keeps a trial away from the user's checkpoints: they are written to a mirror, and read back from there.

Programs also copy, rename and prune what they saved, so the file functions that do those things follow the mirror.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
import re
import shutil
import sys
from typing import Any

from .. import core
from ..patching import Hook, after_import, replace

_MIRROR = os.path.join(core.settings["folder"], "files")
_CHECKPOINT = re.compile(r"\.(pt|pth|ckpt|safetensors)(\.(tar|tmp|part|bak))?$|checkpoint-\d+([/\\]|$)", re.IGNORECASE)
# Downloads are worth keeping, and their libraries read them in ways that we do not see.
_EXEMPT = re.compile(r"^/(dev/(?!shm)|proc/)|[/\\](\.cache|site-packages|models--[^/\\]+|hub[/\\]checkpoints)[/\\]")
_MAGIC = (b"PK\x03\x04", b"\x80\x02")  # how `torch.save` starts a file, in its new and its old format
_open, _lstat = builtins.open, os.lstat


def _exists(path: str) -> bool:
    try:
        _lstat(path)
    except (OSError, ValueError):
        return False
    return True


def _absolute(file: Any) -> str | None:
    if not isinstance(file, (str, os.PathLike)):
        return None
    path = os.path.abspath(os.fsdecode(file))
    return None if path.startswith(core.settings["folder"]) or _EXEMPT.search(path) else path


def _twin(path: str) -> str:
    return os.path.join(_MIRROR, path.replace(":", "", os.name == "nt").lstrip("/\\"))


def _is_mirrored(path: str) -> bool:
    """Folders exist in the mirror only to hold files, so a real folder is preferred."""
    twin = _twin(path)
    return _exists(twin) and not (_exists(path) and _exists(os.path.join(twin, ".")))


def _is_checkpoint(path: str) -> bool:
    if _CHECKPOINT.search(path) or _is_mirrored(path):
        return True
    if not os.path.isfile(path):
        return False
    try:
        with _open(path, "rb") as file:
            return file.read(4).startswith(_MAGIC)
    except OSError:
        return False


def _for_reading(file: Any) -> Any:
    path = _absolute(file) if _exists(_MIRROR) else None
    return _twin(path) if path and _is_mirrored(path) else file


def _for_writing(file: Any, known: bool = False) -> Any:
    """`known` says that a checkpoint is being written, whatever its name."""
    path = _absolute(file)
    if not path or not (known or _is_checkpoint(path)) or not os.path.isdir(os.path.dirname(path)):
        return file  # a missing folder fails as it would in the real run
    os.makedirs(os.path.dirname(_twin(path)), exist_ok=True)
    core.guarded(core.emit)("diverted", always=True, path=path)
    return _twin(path)


def _opening(original: Hook, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if not set(mode) & set("wax+"):
        return original(_for_reading(file), mode, *args, **kwargs)
    target = _for_writing(file)
    if target is not file and set(mode) & set("ar") and not _exists(target) and os.path.isfile(file):
        shutil.copyfile(file, target)
    return original(target, mode, *args, **kwargs)


def _reading(original: Hook, *args: Any, **kwargs: Any) -> Any:
    if args and kwargs.get("dir_fd") is None:
        args = (_for_reading(args[0]), *args[1:])
    return original(*args, **kwargs)


def _making_folder(original: Hook, path: Any, *args: Any, **kwargs: Any) -> Any:
    """Half of a `checkpoint-500/` would be taken for the run to resume from."""
    return original(path if _exists(path) else _for_writing(path), *args, **kwargs)


def _copying(original: Hook, src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
    source = _for_reading(src)
    original(source, _for_writing(dst, known=source is not src), *args, **kwargs)
    return dst


def _linking(original: Hook, src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
    source = os.path.join(os.path.dirname(dst), src) if original.__name__ == "symlink" else src
    mirrored = _for_reading(source)
    target = _for_writing(dst, known=mirrored is not source)
    return original(src if target is dst else os.path.abspath(mirrored), target, *args, **kwargs)


def _moving(original: Hook, src: Any, dst: Any, **kwargs: Any) -> Any:
    path = _absolute(src)
    if not path or any(value is not None for value in kwargs.values()):
        return original(src, dst, **kwargs)
    source = _for_reading(src)
    target = _for_writing(dst, known=source is not src or _is_users(path))
    if target is dst and _exists(os.path.join(_twin(path), ".")):  # a real folder, whose mirrored files go along
        shutil.move(_twin(path), _for_writing(dst, known=True))
    if target is dst:
        return original(src, dst)
    if _is_users(path):  # the user's own checkpoint stays where it is
        (shutil.copytree if os.path.isdir(src) else shutil.copyfile)(src, target)
    else:
        shutil.move(os.fspath(source), target)  # the mirror may be on another disk
    return None


def _is_users(path: str) -> bool:
    """Whether it is, or holds, a checkpoint that this trial did not write."""
    if _is_mirrored(path) or not _exists(path):
        return False
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    files = inside if os.path.isdir(path) else [path]
    return any(not _may_be_ours(each) and _is_checkpoint(each) for each in files)


def _may_be_ours(path: str) -> bool:
    """Under a checkpoint's name, only `tempfile` writes past the mirror. Any other such file is another run's."""
    is_new: bool = _lstat(path).st_mtime >= core.settings["started"]
    return is_new and (os.path.basename(path).startswith("tmp") or not _CHECKPOINT.search(path))


def _removing(original: Hook, path: Any, *args: Any, **kwargs: Any) -> Any:
    absolute = _absolute(path) if kwargs.get("dir_fd") is None else None
    if absolute and _is_users(absolute):
        return core.guarded(core.emit)("kept", always=True, path=absolute)
    return original(_for_reading(path) if absolute else path, *args, **kwargs)


def _redirect(owner: Any, name: str, how: Hook) -> None:
    original = getattr(owner, name)
    # A partial, like the built-in that it replaces, does not become a method when a class stores it.
    wrapper = functools.update_wrapper(functools.partial(how, original), original)
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in supported:
            supported.add(wrapper)
    setattr(owner, name, wrapper)
    # Before 3.11, pathlib keeps the functions that it found, and a `.pth` file may have imported it already.
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
    for alias in [key for key, value in vars(accessor).items() if value is original] if accessor else ():
        setattr(accessor, alias, wrapper)


def _with_path(position: int, keyword: str, change: Hook) -> Hook:
    def make(original: Hook) -> Hook:
        def redirected(*args: Any, **kwargs: Any) -> Any:
            if keyword in kwargs:
                kwargs[keyword] = change(kwargs[keyword])
            elif len(args) > position:
                args = (*args[:position], change(args[position]), *args[position + 1 :])
            return original(*args, **kwargs)

        return redirected

    return make


def _torch(torch: Any) -> None:
    for owner in (torch, torch.serialization):
        replace(owner, "save", _with_path(1, "f", functools.partial(_for_writing, known=True)))
        replace(owner, "load", _with_path(0, "f", _for_reading))
    replace(torch.jit, "save", _with_path(1, "f", functools.partial(_for_writing, known=True)))
    replace(torch.jit, "load", _with_path(0, "f", _for_reading))


def _safetensors(safetensors: Any) -> None:
    replace(safetensors, "serialize_file", _with_path(1, "filename", functools.partial(_for_writing, known=True)))
    opener = _with_path(0, "filename", _for_reading)(safetensors.safe_open)
    # Still a class, since libraries use it in annotations.
    safetensors.safe_open = type("safe_open", (), {"__new__": lambda cls, *args, **kwargs: opener(*args, **kwargs)})


if core.settings["divert"]:
    for _owner, _names, _how in (
        (builtins, "open", _opening),
        (io, "open", _opening),
        (os, "stat lstat access listdir chmod utime", _reading),
        (os, "mkdir", _making_folder),
        (os, "rename replace", _moving),
        (os, "link symlink", _linking),
        (os, "remove unlink", _removing),
        (shutil, "rmtree", _removing),
        (shutil, "copyfile", _copying),
    ):
        for _name in _names.split():
            _redirect(_owner, _name, _how)
    after_import("torch")(_torch)
    after_import("safetensors")(_safetensors)
