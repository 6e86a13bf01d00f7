"""`module load` lines in shell and Slurm scripts."""

import re
from pathlib import Path

from trainlint.environment.pins import Pin, pin, series
from trainlint.sources import shell
from trainlint.sources.workspace import Workspace

# As in `cudnn/5.1`, `numlib/cuDNN/7.6.4-CUDA-10.1`, `cudnn/v5.1` and `cudnn-8.0-v5.1`, whose last part is its own.
_MODULE = re.compile(r"(?:.*/)?([a-z][a-z-]*?)[/_-]v?(?:(?:cuda)?-?[\d.]+-v)?(\d+(?:\.\d+){0,2})")


def read(workspace: Workspace, path: Path) -> list[Pin]:
    document = workspace.document(path)
    loaded: dict[str, Pin] = {}
    for words in shell.script(document) if re.search(r"\b(module|ml)\s", document.text) else ():
        texts = [word.text for word in words[:2]]
        if texts == ["module", "purge"]:
            loaded.clear()
        elif texts in (["module", "load"], ["module", "add"]) or texts[0] == "ml":
            for word in words[1:]:
                if match := _MODULE.match(word.text.lower()):
                    loaded.update((each.library, each) for each in pin(match[1], series(match[2]), word.site, "module"))
    return list(loaded.values())
