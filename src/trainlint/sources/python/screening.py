"""What has to be known of Python text without parsing it: its comments, and whether it is within the limits."""

import re
from collections.abc import Iterator

from trainlint.errors import Unreadable

# LibCST's parser overflows the C stack at some thousands of either, and the interpreter at fewer.
MAX_BRACKETS = 200
MAX_TERMS = 1000

# A string that is never closed matches too, since failing would scan the rest again from each quote in it.
_QUOTED = (
    r"#[^\n]*"
    r'|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:""")?'
    r"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:''')?"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?"
)
_STRING_OR_COMMENT = re.compile(_QUOTED, re.DOTALL)
_STRUCTURE = re.compile(
    r"(?![ \t_b-hjkmp-z])"  # no token starts with these, and saying so saves a third of the time
    rf"(?:{_QUOTED}|\\\n|[-+*/%@&|^~.<>()\[\]{{}},;\n]|[=!]=|\b(?:and|or|not|if|is|in|lambda|await)\b)",
    re.DOTALL,
)
_ASYNC_NAME = rf"(?s){_QUOTED}|(\basync\b(?![\s\\]+(?:def|for|with)\b))"
_OLD_PRINT = rf"""(?sm){_QUOTED}|(?:^|[:;])[ \t]*(print)(?=[ \t]*["'{{]|[ \t]+(?!(?:if|for|and|or|is|in)\b)[\w\\])"""
_BRANCH = re.compile(r"^([ \t]*)(if|elif)\b", re.MULTILINE)


def comments(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _STRING_OR_COMMENT.finditer(text) if match[0].startswith("#"))


def strings(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _STRING_OR_COMMENT.finditer(text) if not match[0].startswith("#"))


def async_names(text: str) -> list[int]:
    """Offsets at which `async` is a name, as it could be before Python 3.7."""
    return [match.start() for match in re.finditer(_ASYNC_NAME, text) if match[1]] if "async" in text else []


def old_prints(text: str) -> list[int]:
    return [match.start(1) for match in re.finditer(_OLD_PRINT, text) if match[1]]


def without_target_brackets(text: str) -> str:
    """`(x): int = 0` is Python, but not to LibCST."""
    return re.sub(r"(?m)^([ \t]*)\(([\w.]+)\)(?=[ \t]*:[ \t]*\w)", r"\1\2  ", text)


def refuse_deep_nesting(text: str) -> None:
    _refuse_deep_expressions(text)
    chains: dict[str, int] = {}
    for indent, keyword in _BRANCH.findall(text) if text.count("elif") > MAX_TERMS else ():
        chains[indent] = chains.get(indent, 0) + 1 if keyword == "elif" else 0
        if chains[indent] > MAX_TERMS:
            raise Unreadable(f"an `if` has more branches than the limit of {MAX_TERMS}")


def _refuse_deep_expressions(text: str) -> None:
    opened: list[int] = []
    terms = 0
    for token in _STRUCTURE.findall(text):
        first = token[0]
        if first == "\n":
            if not opened:
                terms = 0
        elif first in ",;":
            terms = opened[-1] if opened else 0
        elif first in ")]}":
            terms = opened.pop() if opened else 0
        elif first not in "#\\\"'":
            terms += 1
            if first in "([{":
                opened.append(terms)
                if len(opened) > MAX_BRACKETS:
                    raise Unreadable(f"brackets are nested deeper than the limit of {MAX_BRACKETS}")
            if terms > MAX_TERMS:
                raise Unreadable(f"an expression has more terms than the limit of {MAX_TERMS}")
