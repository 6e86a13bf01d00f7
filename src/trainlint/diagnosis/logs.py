"""Reads a log of any size in windows, without what terminals, launchers and browsers do to it."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

from charset_normalizer import from_bytes

CHUNK = 4 * 2**20
CONTEXT = 60_000  # characters on either side of a match that are sure to be in its window
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# torchrun's, Open MPI's and `srun --label`'s
_PREFIX = re.compile(r"\[(?:rank\d+\]:|default\d+\]:|\d+,\d+\]<std(?:out|err)>:)")
_LABEL = re.compile(r"\n *\d{1,4}: ")


def squeezed(text: str) -> str:
    return "".join(text.split())


class Window:
    """Matching is done on `dense`, which has no white space: neither a wrap nor a lost line break can break a match."""

    def __init__(self, text: str, first_line: int, is_last: bool) -> None:
        self._text = text
        self._first_line = first_line
        self.dense = squeezed(text)
        # A match further on is left to the next window, which has what follows it.
        self.limit = len(self.dense) - (0 if is_last else len(squeezed(text[-CONTEXT:])))

    def quote(self, start: int, end: int) -> tuple[int, str]:
        """The line number and the text of a stretch of `dense`."""
        seen, first, last = 0, 0, len(self._text)
        for word in re.finditer(r"\S+", self._text):
            if seen <= start:
                first = word.start()
            seen += len(word[0])
            if seen >= end:
                last = word.end()
                break
        before = re.split(r"[\r\n]", self._text[max(0, first - 200) : first])[-1]
        after = re.split(r"[\r\n]", self._text[last : last + 100])[0]
        text = before + re.sub(r"[\r\n]", "", self._text[first:last][-600:]) + after
        return self._first_line + self._text.count("\n", 0, first), text.strip()


def windows(stream: BinaryIO) -> Iterator[Window]:
    data = stream.read(CHUNK)
    # Only UTF-16 matters: every signature is ASCII, and a log may hold any stray byte.
    wide = (
        from_bytes(data[:4096], cp_isolation=["utf_16", "utf_16_le"], threshold=10).best()
        if b"\0" in data[:64]
        else None
    )
    decoder = codecs.getincrementaldecoder(wide.encoding if wide else "utf-8-sig")("replace")
    text, line = "", 1
    while data:
        text = _LABEL.sub("\n", _PREFIX.sub("", _COLOUR.sub("", text + decoder.decode(data))))
        data = stream.read(CHUNK)
        yield Window(text, line, not data)
        line += text.count("\n", 0, max(0, len(text) - 2 * CONTEXT))
        text = text[-2 * CONTEXT :]
