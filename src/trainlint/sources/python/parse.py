"""Python bytes to text, and text to the lowered form."""

import ast
import codecs
import re
import warnings
from importlib.util import decode_source

from trainlint.errors import Unreadable
from trainlint.sources.python import ir, isolation, screening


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
    return isolation.lower(text) if screening.is_risky(text) else lower_here(text)


def lower_here(text: str) -> ir.Module:
    # Imported here because a warm run must not pay for LibCST.
    import libcst

    from trainlint.sources.python.statements import Lowerer

    # Legal code of the same length in place of two old spellings lets the rest of such a file be checked.
    reserved = screening.async_names(text)
    text = _overwrite(text, reserved, "ASYNC") + "\n"
    prints: list[int] = []
    try:
        tree = libcst.parse_module(text)
    except Exception as error:  # LibCST's failures have no common base
        prints, failure = screening.old_prints(text), _syntax_error(text, error)
        text = screening.without_target_brackets(_overwrite(text, prints, "prin,"))
        try:
            tree = libcst.parse_module(text)
        except Exception:
            raise failure from None
    return Lowerer(text).module(tree, reserved, prints)


def _overwrite(text: str, offsets: list[int], word: str) -> str:
    starts = [0, *(offset + len(word) for offset in offsets)]
    return word.join(text[start:end] for start, end in zip(starts, [*offsets, len(text)], strict=True))


def _syntax_error(text: str, failure: Exception) -> Unreadable:
    """LibCST only lists the tokens that it expected, so Python is asked to word the cause."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
    except SyntaxError as error:
        lines = text[:-1].split("\n")
        line = min(error.lineno or 1, len(lines))
        if old := re.search(r"call to '(print|exec)'", error.msg) or re.match(r"\s*(print)\s+[\"']", lines[line - 1]):
            cause = f"Python 2 {old[1]} statement"
        elif re.match(r"\s*[%!]", lines[line - 1]):
            cause = "IPython magic or shell escape in a Python file"
        elif lines[line - 1].startswith(("<<<<<<<", "=======", ">>>>>>>")) and "<<<<<<< " in text:
            cause = "unresolved merge conflict"
        else:
            cause = f"syntax error: {error.msg}"
        return Unreadable(cause, line, max(error.offset or 1, 1))
    first_line = str(getattr(failure, "message", failure)).partition("\n")[0]
    return Unreadable(f"the parser rejects it: {first_line[:120]}", getattr(failure, "raw_line", 1))
