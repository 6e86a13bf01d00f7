"""`pip install` and `conda install` commands, in Dockerfiles and notebooks."""

import re

from trainlint.environment import conda, requirements
from trainlint.environment.model import Environment
from trainlint.environment.pins import Pin
from trainlint.sources import shell
from trainlint.sources.document import Document
from trainlint.sources.notebook import Notebook


def installed(words: list[shell.Word]) -> list[Pin]:
    """What a `pip install` or `conda install` command pins."""
    # A variable may hold the command itself.
    words = [
        word._replace(text=text)
        for word in words
        for text in (word.text.split() if "$" in word.site.text else [word.text])
    ]
    texts = [word.text for word in words]
    verb = next((at for at, text in enumerate(texts) if text in ("install", "create")), 0)
    tools, arguments = " ".join(texts[:verb]), words[verb + 1 :]
    if re.search(r"\bpip[\d.]*\b", tools):
        return requirements.install(arguments)
    if re.search(r"(conda|mamba)\b", tools):
        return [each for word in arguments for each in conda.specification(word.text, word.site)]
    return []


def with_notebook(env: Environment, document: Document) -> Environment:
    """What a notebook installs for itself replaces the project's pins."""
    lines = document.escapes if isinstance(document, Notebook) and not env.target.latest else []
    pins = [pin for text, site in lines for words in shell.commands(text, site, {}) for pin in installed(words)]
    pinned = [setup | {pin.library: pin for pin in pins if pin.versions} for setup in env.pinned]
    return Environment(pinned, env.target, tested=env.tested)
