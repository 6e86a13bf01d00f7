"""`--target`: what the user says about the environment, which outranks the pins."""

import re
from collections.abc import Iterable

from msgspec import Struct

from trainlint import catalogue
from trainlint.environment.pins import Pin, library_of, pin, series
from trainlint.errors import UsageError, unknown


class Gpu(Struct, frozen=True):
    name: str
    capability: tuple[int, int]


class Target(Struct):
    latest: bool = False
    pins: dict[str, Pin] = {}
    gpu: Gpu | None = None


def parse(texts: Iterable[str]) -> Target:
    target = Target()
    for text in texts:
        name, _, value = (part.strip() for part in text.replace("==", "=").partition("="))
        if name.lower() == "latest" and not value:
            target.latest = True
        elif not value:
            raise UsageError(f"the target `{text}` is neither `latest` nor NAME=VERSION, such as `torch=2.4`")
        elif name.lower() == "gpu":
            target.gpu = _gpu(value)
        elif not library_of(name):
            raise unknown("target", name, [*catalogue.table("libraries"), "gpu"])
        elif pins := pin(name, series(value), None, "target"):
            target.pins[pins[0].library] = pins[0]
        else:
            raise UsageError(f"`{value}` in the target `{text}` is not a version")
    return target


def _gpu(text: str) -> Gpu:
    if match := re.fullmatch(r"sm_?(\d{1,2})(\d)a?", text.lower()):
        return Gpu(text, (int(match[1]), int(match[2])))
    families = catalogue.table("gpus")["family"]
    plain = re.sub(r"nvidia|geforce|tesla", "", text.lower()).strip(" _-")
    for family in families:
        if re.match(rf"({family['pattern']})(?![a-z]?\d)", plain):
            return Gpu(text, tuple(family["capability"]))
    error = unknown("GPU", text, [name for family in families for name in family["examples"]])
    raise UsageError(f"{error} (a compute capability such as `sm_75` works for any GPU)")
