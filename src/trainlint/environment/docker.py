"""Dockerfiles: the base image of the last stage, and what is installed on it."""

import re
from pathlib import Path

from trainlint import catalogue
from trainlint.environment import conda, requirements
from trainlint.environment.pins import Pin, pin, series, toolkits
from trainlint.sources import shell
from trainlint.sources.workspace import Workspace


def read(workspace: Workspace, path: Path) -> list[Pin]:
    variables: dict[str, str] = {}
    stages: dict[str, dict[str, Pin]] = {}
    stage: dict[str, Pin] = {}
    for text, site in shell.logical_lines(workspace.document(path)):
        instruction = text.split()[0].upper()
        for words in shell.commands(text, site, variables):
            pins = []
            if instruction in ("ARG", "ENV"):
                variables.update(word.text.partition("=")[::2] for word in words[1:] if "=" in word.text)
            elif instruction == "RUN":
                pins = installed(words)
            elif instruction == "FROM" and (names := [word for word in words[1:] if not word.text.startswith("--")]):
                stage = stages[names[-1].text.lower()] = dict(stages.get(names[0].text.lower(), {}))
                pins = _image(names[0])
            # A later install replaces an earlier one, unless it asks for no version.
            stage.update((each.library, each) for each in pins if each.versions or each.library not in stage)
    return list(stage.values())


def _image(word: shell.Word) -> list[Pin]:
    name, _, tag = word.text.lower().partition("@")[0].rpartition(":")
    pins = toolkits(tag, word.site, "image")
    version = re.match(r"\d+(\.\d+)*", tag)
    for library, facts in catalogue.table("libraries").items():
        if version and any(f"/{name}".endswith(f"/{image}") for image in facts.get("images", ())):
            pins += pin(library, series(version[0]), word.site, "image")
    return pins


def installed(words: list[shell.Word]) -> list[Pin]:
    """What a `pip install` or `conda install` command pins."""
    texts = [word.text for word in words]
    verb = next((at for at, text in enumerate(texts) if text in ("install", "create")), 0)
    tools, arguments = " ".join(texts[:verb]), words[verb + 1 :]
    if re.search(r"\bpip[\d.]*\b", tools):
        return requirements.install(arguments)
    if re.search(r"(conda|mamba)\b", tools):
        return [each for word in arguments for each in conda.specification(word.text, word.site)]
    return []
