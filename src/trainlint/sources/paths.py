"""Paths as they are shown and stored."""

import os
from pathlib import Path


def shown(path: Path | str, folder: Path | str = os.curdir) -> str:
    """Relative to a folder, with `/`."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return Path(path).as_posix()
