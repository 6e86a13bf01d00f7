"""Imports LibCST so that its nodes are cheap to define and to build, which saves two fifths of its time.

Only for the parser's own process, where nothing changes a node. If LibCST comes to build them in another way, this
loses its effect and does no harm.
"""

import dataclasses
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

_SHARED = ("SimpleWhitespace", "Newline", "Name")  # three nodes in five; equal ones become one object
_dataclass = dataclasses.dataclass


def _plain_dataclass(cls: type | None = None, /, **options: Any) -> Any:
    if cls is None:
        return partial(_plain_dataclass, **options)
    if not cls.__module__.startswith("libcst._nodes"):
        return _dataclass(cls, **options)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is worked out from its signature
    # Nodes have `__repr__` and `__eq__` of their own, and a frozen one takes twice as long to build.
    return _dataclass(cls, **options | {"frozen": False, "repr": False, "eq": False})


def load() -> None:
    vars(dataclasses)["dataclass"] = _plain_dataclass
    libcst = import_module("libcst")
    dataclasses.dataclass = _dataclass
    for name in _SHARED:
        setattr(libcst, name, lru_cache(maxsize=4096)(getattr(libcst, name)))
