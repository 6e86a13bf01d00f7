"""What a file's name says about its content."""

import re
from enum import Enum
from pathlib import PurePath


class Kind(Enum):
    PYTHON = "python"
    NOTEBOOK = "notebook"
    YAML = "yaml"
    JSON = "json"
    JSONNET = "jsonnet"
    TOML = "toml"
    SHELL = "shell"
    REQUIREMENTS = "requirements"
    DOCKERFILE = "dockerfile"
    SETUP_CFG = "setup.cfg"
    LOCK = "lock"


CONFIGS = frozenset({Kind.YAML, Kind.JSON, Kind.JSONNET, Kind.TOML})

_SUFFIXES = {
    "py": Kind.PYTHON,
    "ipynb": Kind.NOTEBOOK,
    "yaml": Kind.YAML,
    "yml": Kind.YAML,
    "json": Kind.JSON,
    "jsonnet": Kind.JSONNET,
    "libsonnet": Kind.JSONNET,
    "toml": Kind.TOML,
    "sh": Kind.SHELL,
    "bash": Kind.SHELL,
    "slurm": Kind.SHELL,
    "sbatch": Kind.SHELL,
    "pbs": Kind.SHELL,
    "dockerfile": Kind.DOCKERFILE,
}
_NAMES = {"setup.cfg": Kind.SETUP_CFG, "uv.lock": Kind.LOCK, "poetry.lock": Kind.LOCK, "pdm.lock": Kind.LOCK}
_SAMPLES = (".jpg", ".png", ".JPEG", ".jpeg", ".npy", ".wav", ".flac")  # only for speed: they come by the million
_REQUIREMENTS = re.compile(r"requirement|constraints|^reqs?\b")


def kind_of_name(name: str, folder: str) -> Kind | None:
    if name.endswith(_SAMPLES):
        return None
    name = name.lower()
    suffix = name.rpartition(".")[2] if "." in name else ""
    if kind := _SUFFIXES.get(suffix) or _NAMES.get(name):
        return kind
    if suffix in ("txt", "in", "pip") and (_REQUIREMENTS.search(name) or folder.lower() == "requirements"):
        return Kind.REQUIREMENTS
    if name.startswith(("dockerfile", "containerfile")) and suffix not in ("md", "dockerignore"):
        return Kind.DOCKERFILE
    return None


def kind_of(path: PurePath) -> Kind | None:
    return kind_of_name(path.name, path.parent.name)
