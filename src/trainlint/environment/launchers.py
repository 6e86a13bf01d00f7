"""Reads the command lines of torchrun, torch.distributed.launch, deepspeed, accelerate, srun and mpirun."""

import re
from collections.abc import Iterator

from trainlint import catalogue
from trainlint.environment.model import Launch
from trainlint.sources import shell
from trainlint.sources.document import Document, Site
from trainlint.sources.shell import Word

_PRINTS = ("echo", "printf", "pip", "pip3", "pkill", "grep")


def launches_in(document: Document) -> Iterator[tuple[str, str, Launch]]:
    """Each launch, after the file that it starts and the folder of the last `cd`, both as written."""
    launchers = catalogue.table("launchers")
    if not any(command in document.text for facts in launchers.values() for command in facts["commands"]):
        return
    named = {command: name for name, facts in launchers.items() for command in facts["commands"]}
    folder = "."
    for command in shell.script(document):
        # A variable or a quoted string may hold several words.
        words = [Word(text, word.site) for word in command for text in word.text.replace("`", " ").split()]
        if not words or words[0].text in _PRINTS:
            continue
        if words[0].text == "cd":
            folder = words[-1].text
        end, script = _script(words, named)
        # In `srun torchrun train.py`, the last one starts the processes.
        starts = [(at, name) for at in range(end) if (name := _launcher(words, at, named))]
        if starts:
            at, name = starts[-1]
            site = Site(document, words[at].site.start, words[end].site.end)
            # The outer one supplies the machines, unless the inner one counts them itself.
            outer = _launch(starts[0][1], words[starts[0][0] + 1 : at], site, 1).nodes if starts[1:] else 1
            yield script, folder, _launch(name, words[at + 1 : end], site, outer)


def _launcher(words: list[Word], at: int, named: dict[str, str]) -> str | None:
    if at and words[at - 1].text in ("-p", "-J", "--partition", "--job-name"):
        return None
    return named.get(words[at].text.rpartition("/")[2])


def _script(words: list[Word], named: dict[str, str]) -> tuple[int, str]:
    for at, word in enumerate(words):
        if word.text.endswith(".py") and not word.text.startswith("-"):
            return at, word.text
        is_module = at and words[at - 1].text in ("-m", "--module") and re.fullmatch(r"[\w.]+", word.text)
        if is_module and word.text not in named:
            return at, word.text.replace(".", "/") + ".py"
    return 0, ""


def _launch(name: str, words: list[Word], site: Site, machines: int | None) -> Launch:
    facts = catalogue.table("launchers")[name]
    options = _options(words)
    if facts.get("slurm"):
        options = _options(list(shell.directives(site.document, "SBATCH"))) | options
    # `$ARGS` in the place of an option may stand for any.
    hidden = any(
        "$" in word.text and not word.text.startswith("-") and not re.fullmatch(r"-[^=]*", before)
        for before, word in zip(["", *(each.text for each in words)], words, strict=False)
    )

    def given(key: str) -> list[Word]:
        return [options[option] for option in facts.get(key, ()) if option in options]

    nodes = _count(given("nodes")[0]) if given("nodes") else None if hidden or given("hosts") else machines
    passes_flag = bool(facts.get("passes-flag")) and not hidden and not given("no-flag")
    return Launch(name, site, nodes, passes_flag, documented=site.document.path.suffix.lower() == ".md")


def _options(words: list[Word]) -> dict[str, Word]:
    """Each option, spelled with dashes, and the word that would be its value."""
    found = {}
    for word, following in zip(words, [*words[1:], *words[-1:]], strict=True):
        if match := re.fullmatch(r"(--[\w-]+|-np|-[a-zA-Z])=?(.*)", word.text):
            found[match[1].replace("_", "-")] = Word(match[2], word.site) if match[2] else following
    return found


def _count(word: Word) -> int | None:
    """The upper end of `4` or `1:4`. A variable is there to be changed, so its value of 1 settles nothing."""
    match = re.fullmatch(r"(?:\d+[:-])?(\d{1,6})", word.text)
    return None if not match or (match[1] == "1" and "$" in word.site.text) else int(match[1])
