import sys
from pathlib import Path

import pytest
from projects import ACROSS_FILES, OLD_LOSS, command, write

FLAKE8 = [sys.executable, "-m", "flake8", "--select=TRN"]


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
def test_same_findings_and_columns_as_the_command(jobs):
    cookie = f"# coding: latin-1\nimport torch\n'é', {OLD_LOSS.split()[-1]}\n".encode("latin-1")
    write(
        Path.cwd(),
        ACROSS_FILES | {"a.py": cookie, "b.py": OLD_LOSS.encode("utf-8-sig"), "c.py": OLD_LOSS[:-1] + "  # noqa"},
    )
    ours = command("--output-format", "concise", "--no-cache").stdout
    assert ours.count("\n") == 3
    assert command(jobs, program=FLAKE8).stdout.replace("./", "") == ours


def test_standard_input_is_read_and_not_the_file():
    write(Path.cwd(), ACROSS_FILES | {"train.py": ""})
    for name in ("train.py", "stdin"):
        done = command(f"--stdin-display-name={name}", "-", stdin=ACROSS_FILES["train.py"], program=FLAKE8)
        assert done.stdout.startswith(f"{name}:7:9: TRN101")


def test_bad_settings_do_not_abort_flake8():
    write(Path.cwd(), {"a.py": "", "trainlint.toml": "selct = []"})
    assert "a.py:1:1: TRN001 not checked: cannot use the settings" in command(program=FLAKE8).stdout
