"""Python bytes to text, and text to the lowered form."""

import codecs
from importlib.util import decode_source

from trainlint.errors import Unreadable
from trainlint.sources.python import ir, parser_process, screening


class NotPython(Unreadable):
    """Named like source, but binary or in another language."""


def python_text(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Unreadable("it is saved as UTF-16, which Python cannot run; save it as UTF-8")
    if b"\0" in data:
        raise NotPython("it is a binary file")
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeError, LookupError) as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Unreadable(f"it is not UTF-8 and declares no encoding that fits ({error})", line) from None


def lower(text: str) -> ir.Module:
    screening.refuse_deep_nesting(text)
    return parser_process.lower(text)
