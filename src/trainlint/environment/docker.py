"""Dockerfiles: the base image of the last stage, and what is installed on it."""

import re
from pathlib import Path

from trainlint import catalogue
from trainlint.environment import installs
from trainlint.environment.pins import Pin, pin, series, toolkits
from trainlint.sources import shell
from trainlint.sources.workspace import Workspace


def read(workspace: Workspace, path: Path) -> list[Pin]:
    variables: dict[str, str] = {}
    stages: dict[str, dict[str, Pin]] = {}
    stage: dict[str, Pin] = {}
    for text, site in shell.logical_lines(workspace.document(path)):
        instruction = text.split()[0].upper()
        if instruction == "RUN":  # what follows is for the shell
            text = text[3:].rjust(len(text))
        for words in shell.run(text, site, variables):
            pins = []
            if instruction in ("ARG", "ENV"):
                variables.update(word.text.partition("=")[::2] for word in words[1:] if "=" in word.text)
            elif instruction == "RUN":
                pins = installs.installed(words)
                if re.search(r"(conda|mamba) (env )?create\b", text):  # only the toolkit reaches a new environment
                    for library in ("torch", "python"):
                        if library in stage and stage[library].origin == "image":
                            del stage[library]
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
