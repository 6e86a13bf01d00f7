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


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
def test_a_file_past_a_limit_costs_only_itself(jobs):
    write(Path.cwd(), {"a.py": "x = " + "'a' " * 20000, "b.py": OLD_LOSS})
    assert [line.split()[1] for line in command(jobs, program=FLAKE8).stdout.splitlines()] == ["TRN001", "TRN201"]


def test_a_second_run_in_one_process_sees_an_edit():
    write(Path.cwd(), ACROSS_FILES)
    run = "main(['--select=TRN', '-j1', '--count', '-qq'])"
    code = f"from flake8.main.cli import main; {run}; open('engine.py', 'w').close(); {run}"
    assert command("-c", code, program=[sys.executable]).stdout.split() == ["1", "0"]
