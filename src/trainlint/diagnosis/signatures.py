"""Matches `rules/signatures.toml`, and the versions and the GPU, against a log."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import BinaryIO

import msgspec
from packaging.version import Version

from trainlint import catalogue
from trainlint.diagnosis.logs import Window, squeezed, windows

NEAR = 6000
_TRACEBACK = "Traceback(mostrecentcalllast)"
_FRAME = re.compile(r'File"([^"]{1,400})",line(\d{1,7})')
_RELEASE = r"(\d\.\d{1,2}(?:\.\d)?(?:\+cu\d{2,3})?)"
# For each target: a word without which the pattern is not tried, and the pattern.
_FACTS = [
    ("torch", "orch", rf"(?<![a-z_-])(?:[Pp]y)?[Tt]orch(?:\.__version__|[Vv]ersion)?[-=:]{{0,2}}{_RELEASE}"),
    ("torch", "orch", rf"(?:PyTorch[Vv]ersion:?|torch(?:==|-|:)){_RELEASE}"),
    ("cudnn", "cuDNN", r"cuDNN[Vv]ersion[(:](\d{1,2}\.\d{1,2})"),
    ("python", "python", r"/lib/python(\d\.\d{1,2})/"),
    ("gpu", "sm_", r"withCUDAcapability(sm_\d{2,3})"),
    ("gpu", "Tesla", r"Tesla(K80|[PV]100|T4)"),
    ("gpu", "GeForce", r"GeForce(GTX10[5-8]0|RTX(?:20[6-8]|[345]0[5-9])0)"),
    ("gpu", "NVIDIA", r"NVIDIA([AH]100|[HB]200|A10(?=G|\D)|L40S|L4(?!0))"),
]


class Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    says: tuple[str, ...]
    summary: str
    rules: tuple[str, ...]
    help: str
    source: str
    near: tuple[str, ...] = ()
    vague: bool = False
    name: str = ""
    after: str = ""
    torch_below: str = ""


@dataclass
class Sighting:
    signature: Signature
    summary: str
    line: int
    offset: int  # orders sightings on one line
    quote: str
    frames: list[tuple[str, int]]  # outermost first; paths have lost their spaces


@dataclass
class Reading:
    sightings: list[Sighting] = field(default_factory=list)  # likeliest first
    facts: dict[str, str] = field(default_factory=dict)


@cache
def signatures() -> list[Signature]:
    return msgspec.convert(catalogue.table("signatures")["signature"], list[Signature])


@cache
def _compiled(text: str) -> tuple[str, re.Pattern[str]]:
    """The longest literal part, which is far quicker to look for, and the pattern."""
    libraries = "|".join(name for facts in catalogue.table("libraries").values() for name in facts.get("imports", ()))
    special = {"index": r"\d", "library": rf"(?:{libraries})(?:\.\w+)*?", "symbol": r"[\w.]{1,80}"}
    parts = re.split(r"\{(\w+)\}", squeezed(text))
    pieces = (
        f"(?P<{part}>{special.get(part, '.{1,200}?')})" if at % 2 else re.escape(part) for at, part in enumerate(parts)
    )
    return max(parts[::2], key=len), re.compile("".join(pieces))


def read(stream: BinaryIO) -> Reading:
    seen: dict[Signature, Sighting] = {}
    facts: dict[str, str] = {}
    for window in windows(stream):
        for signature in signatures():
            if signature not in seen and (sighting := _first(signature, window)):
                seen[signature] = sighting
        for name, word, pattern in _FACTS:
            if name not in facts and word in window.dense and (match := re.search(pattern, window.dense)):
                facts[name] = match[1]
    return Reading(_ranked(list(seen.values()), facts), facts)


def _first(signature: Signature, window: Window) -> Sighting | None:
    dense, found = window.dense, []
    for anchor, pattern in map(_compiled, signature.says):
        for match in pattern.finditer(dense, max(0, dense.find(anchor) - 400)) if anchor in dense else ():
            around = dense[max(0, match.start() - NEAR) : match.end() + 200]
            if match.start() < window.limit and (
                not signature.near or any(squeezed(each) in around for each in signature.near)
            ):
                found.append(match)
                break
    if not found:
        return None
    match = min(found, key=re.Match.start)
    line, quote = window.quote(*match.span())
    return Sighting(
        signature,
        signature.summary.format(**match.groupdict()),
        line,
        match.start(),
        quote,
        _frames(dense, match.start()),
    )


def _frames(dense: str, at: int) -> list[tuple[str, int]]:
    """The traceback that ends here, else the next one: a kernel's own message comes before Python notices."""
    before = dense[max(0, at - 20_000) : at].rpartition(_TRACEBACK)[2]
    frames = list(_FRAME.finditer(before))
    if not frames or len(before) - frames[-1].end() > 600:
        start = dense.find(_TRACEBACK, at)
        frames = list(_FRAME.finditer(dense[start + 1 : start + 20_000].partition(_TRACEBACK)[0])) if start >= 0 else []
    return [(frame[1], int(frame[2])) for frame in frames]


def _ranked(sightings: list[Sighting], facts: dict[str, str]) -> list[Sighting]:
    torch = Version(facts.get("torch", "0"))
    possible = [
        each for each in sightings if not each.signature.torch_below or torch < Version(each.signature.torch_below)
    ]
    ordered = sorted((each for each in possible if not each.signature.after), key=lambda each: (each.line, each.offset))
    causes = [each for each in ordered if not each.signature.vague] or ordered[:1]
    names = {each.signature.name for each in causes} - {""}
    # Several signatures of one fault are one cause.
    distinct = {each.signature.rules: each for each in reversed(causes)}
    return [each for each in causes if distinct[each.signature.rules] is each] + [
        each for each in possible if each.signature.after in names
    ]
