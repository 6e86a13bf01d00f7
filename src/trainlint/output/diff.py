"""A planned fix as a unified diff, in the file's own bytes, so that `git apply` takes it."""

import difflib
import io
import os

from trainlint.engine.fixing import Change


def render(change: Change) -> bytes:
    before, after = (io.BytesIO(data).readlines() for data in (change.before, change.after))
    old, new = (os.fsencode(f"{side}/{change.path}") for side in "ab")
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, old, new)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
