"""Replaces a user's file so that no failure, at any moment, can lose it."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, data: bytes, expected: bytes | None = None) -> str | None:
    """With `expected`, only if the file still holds that. Returns why it was left alone, if it was."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".trainlint-")
    try:
        with open(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        if expected is None:
            path.touch()  # a new file gets its mode from the umask
        shutil.copymode(path, draft)
        if hasattr(os, "chown"):
            with suppress(OSError):
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        if expected is not None and path.read_bytes() != expected:
            return "it changed since it was read"
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return None
