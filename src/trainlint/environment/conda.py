"""conda's environment files and match specifications."""

import re
from pathlib import Path

from trainlint.environment import requirements
from trainlint.environment.pins import Pin, pin, series, toolkits
from trainlint.sources import config
from trainlint.sources.document import Site
from trainlint.sources.workspace import Workspace

_SPECIFICATION = re.compile(r"(?:\S+::)?([\w.-]+)\s*(?:(?:==?\s*)?(\d[\w.*]*)(?:[= ]([\w.*]+))?|([<>!~].*))?")


def specification(text: str, site: Site) -> list[Pin]:
    match = _SPECIFICATION.fullmatch(text.strip())
    if not match:
        return []
    name, version, build, bounds = match.groups("")
    pins = pin(name, series(version.rstrip(".*")) if version else bounds, site, "conda", build)
    # A cuDNN package's build string names the CUDA that it fits, and torch's names both.
    return pins + (toolkits(build, site, "conda") if pins and pins[0].library == "torch" else [])


def read(workspace: Workspace, path: Path) -> list[Pin]:
    # Most YAML files are something else, and composing them all would be slow.
    if not re.search(r"(?m)^\s*[\"']?dependencies[\"']?\s*:", workspace.document(path).text):
        return []
    dependencies = config.read(workspace, path).get("dependencies")
    pins = []
    for item in dependencies.items if dependencies else ():
        if isinstance(item.scalar, str):
            pins += specification(item.scalar, item.site)
        elif pip := item.get("pip"):
            pins += requirements.lines(workspace, pip.strings(), {path})
    return pins
