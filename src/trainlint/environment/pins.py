"""A pin: the versions of one library that some line admits."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from trainlint import catalogue
from trainlint.sources.document import Site

Origin = Literal["pip", "conda", "image", "module", "readme", "target"]


@dataclass(frozen=True)
class Pin:
    library: str
    versions: SpecifierSet
    site: Site | None  # None for `--target`
    origin: Origin
    build: str = ""  # `cu118`, `cpu`, a conda build string, or `?` where an extra index may supply any build
    conditional: bool = False  # under a marker or in an extra, so one of several alternatives

    def __str__(self) -> str:
        text = str(self.versions)
        return f"{self.library} {text.lstrip('=').removesuffix('.*') if self.exact else text}".strip()

    @property
    def exact(self) -> Version | None:
        """The release or series that `==` names."""
        return next((_edge(spec.version) for spec in self.versions if spec.operator in ("==", "===")), None)

    def admits(self, version: Version) -> bool:
        return self.versions.contains(version, prereleases=True)

    def admits_from(self, version: str) -> bool:
        """Whether the pin admits this release or a later one."""
        bound = Version(version)
        return self.admits(bound) or any(each >= bound for each in self._samples) or self.admits(_above(bound))

    def admits_below(self, version: str) -> bool:
        bound = Version(version)
        return any(each < bound for each in self._samples)

    @cached_property
    def _samples(self) -> list[Version]:
        """A range that admits anything on one side of a bound admits the bound, or one of these."""
        edges = [Version("0.0.1"), *filter(None, (_edge(spec.version) for spec in self.versions))]
        return list(filter(self.admits, [*edges, *map(_above, edges)]))


def _above(edge: Version) -> Version:
    return Version(f"{edge.major}.{edge.minor}.{edge.micro}.1")


Setup = dict[str, Pin]  # one way to install the project


def _edge(text: str) -> Version | None:
    try:
        return Version(text.removesuffix(".*"))
    except InvalidVersion:
        return None


@cache
def _distributions() -> dict[str, str]:
    libraries = catalogue.table("libraries")
    return {name: library for library, facts in libraries.items() for name in (library, *facts.get("names", ()))}


def library_of(distribution: str) -> str | None:
    return _distributions().get(re.sub(r"[-_.]+", "-", distribution).lower())


def pin(distribution: str, versions: str, site: Site | None, origin: Origin, build: str = "") -> list[Pin]:
    """The pin as a list of one, or of none if the library is not in the tables or the versions make no sense."""
    library = library_of(distribution)
    local = re.search(r"\+([\w.]+)", versions)
    try:
        specifier = SpecifierSet(re.sub(r"\+[\w.]+", "", versions))
    except InvalidSpecifier:
        return []
    return [Pin(library, specifier, site, origin, local[1].lower() if local else build)] if library else []


def series(version: str) -> str:
    """`5.1` as conda, Docker tags and people mean it: any release that starts so."""
    return f"=={version}.*" if re.fullmatch(r"\d+(\.\d+)?", version) else f"=={version}"


def toolkits(text: str, site: Site, origin: Origin) -> list[Pin]:
    """CUDA and cuDNN as named in a conda build string or an image tag: `py3.7_cuda10.1.243_cudnn7.6.3_0`."""
    found = re.findall(r"(cuda|cudnn)(\d+\.\d+(?:\.\d+)?|\d(?!\d))", text)
    return [each for name, version in found for each in pin(name, series(version), site, origin)]
