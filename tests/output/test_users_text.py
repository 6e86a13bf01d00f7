"""File names and source stay text in every format."""

import json
import os
import sys
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pytest
from projects import command, write

NAME = os.fsdecode(b"a\n::error::[b]{0}%s%0A\x1b[31m\xc3\xa9\xff.py")
SOURCE = """\
import torch
solver = torch.optim.SGD(parameters, lr=1)
decays = {"\x1b[2J[red]%s{0}::x": torch.optim.lr_scheduler.StepLR(solver, 1)}
decays["\x1b[2J[red]%s{0}::x"].step()
solver.step()
torch.nn.NLLLoss2d()
"""


def output(*arguments, **options):
    write(Path.cwd(), {NAME: SOURCE})
    done = command(*arguments, **options)
    assert done.returncode == 1
    return done.stdout


@pytest.mark.parametrize("form", ["full", "concise", "github"])
def test_no_line_is_broken_and_no_escape_code_gets_through(form):
    shown = output("--output-format", form)
    assert "\x1b" not in shown and "[red]%" in shown
    assert not any(line.lstrip().startswith("::error::") for line in shown.splitlines())
    assert form == "full" or len(shown.splitlines()) == 2


def test_json_and_sarif_give_the_name_back():
    first, _ = json.loads(output("--output-format", "json"))["findings"]
    assert first["location"]["path"] == NAME and "\x1b[2J[red]%s{0}::x" in first["message"]
    first, _ = json.loads(output("--output-format", "sarif"))["runs"][0]["results"]
    assert unquote_to_bytes(first["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]) == os.fsencode(NAME)
    assert r"\[red\]%s{{0}}" in first["message"]["text"]


def test_a_baseline_and_the_cache_know_the_name_again():
    assert output() == output()
    assert command("--write-baseline", "known.json").returncode == 0
    assert command("--baseline", "known.json").returncode == 0


def test_messages_under_flake8():
    write(Path.cwd(), {"a.py": SOURCE})
    shown = command("--select=TRN", program=[sys.executable, "-m", "flake8"]).stdout
    assert "\x1b" not in shown and len(shown.splitlines()) == 2
