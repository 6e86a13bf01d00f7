"""Walks the given paths and decides which files are checked."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from trainlint.errors import Unreadable
from trainlint.sources.kinds import kind_of_name
from trainlint.sources.workspace import Workspace

_NEVER = frozenset(
    {".git", ".hg", ".svn", ".tox", ".nox", ".eggs", ".venv", ".direnv", ".ipynb_checkpoints", "__pycache__"}
    | {"__pypackages__", "node_modules", "site-packages", "dist-packages", "__MACOSX"}
)
# A virtual environment, a conda environment and a tool's cache, whatever they are called.
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


class Patterns:
    """Lines in the syntax of `.gitignore`, relative to a folder."""

    def __init__(self, base: Path, lines: Sequence[str]) -> None:
        self._base = base
        self._spec = GitIgnoreSpec.from_lines([line.removeprefix("./") for line in lines if is_pattern(line)])

    def verdict(self, path: Path, is_folder: bool = False) -> bool | None:
        """True if matched, False if taken back with `!`, None if no line speaks of the path."""
        relative = path.relative_to(self._base) if path.is_relative_to(self._base) else Path(path.name)
        return self._spec.check_file(relative.as_posix() + "/" * is_folder).include


def is_pattern(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


class Found(NamedTuple):
    path: Path
    named: bool = False  # the user asked for this very file
    error: str | None = None


class Finder:
    def __init__(self, workspace: Workspace, excluded: Callable[[Path, bool], bool], force_exclude: bool) -> None:
        self._workspace = workspace
        self._excluded = excluded
        self._force = force_exclude

    def find(self, paths: Sequence[Path]) -> list[Found]:
        found: dict[Path, Found] = {}
        for path in paths:
            is_folder = os.path.isdir(path)
            if self._force and self._excluded(path, is_folder):
                continue
            if is_folder:
                above = reversed(self._workspace.upwards(path)[1:])
                ignores = [patterns for folder in above for patterns in self._ignores(folder)]
                # A folder that the user names is wanted, even if git ignores it.
                for file in self._walk(path, [] if _ignored(ignores, path, True) else ignores):
                    found.setdefault(file.path, file)
            else:
                # A hook passes whatever changed, which is no request for that very file.
                found[path] = Found(path, named=not self._force)
        return [found[path] for path in sorted(found)]

    def _ignores(self, folder: Path) -> Iterator[Patterns]:
        for name in (".git/info/exclude", ".gitignore"):
            try:
                yield Patterns(folder, self._workspace.document(folder / name).text.split("\n"))
            except Unreadable:
                continue

    def _walk(self, top: Path, inherited: list[Patterns]) -> Iterator[Found]:
        pending = [(top, inherited)]
        while pending:
            folder, ignores = pending.pop()
            ignores, parent = [*ignores, *self._ignores(folder)], folder.name
            try:
                with os.scandir(folder) as listing:
                    entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
            except OSError as error:
                yield Found(folder, error=f"the folder cannot be listed: {str(error.strerror).lower()}")
                continue
            for name, is_folder in entries:
                # `._name` holds a file's macOS attributes.
                if not is_folder and (kind_of_name(name, parent) is None or name.startswith("._")):
                    continue
                path = folder / name
                if self._excluded(path, is_folder) or _ignored(ignores, path, is_folder):
                    continue
                if not is_folder:
                    yield Found(path)
                elif name not in _NEVER and not any(os.path.lexists(path / marker) for marker in _MARKERS):
                    pending.append((path, ignores))


def _ignored(ignores: list[Patterns], path: Path, is_folder: bool) -> bool:
    verdicts = (patterns.verdict(path, is_folder) for patterns in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)
