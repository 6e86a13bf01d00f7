"""trainlint as people get it: from a wheel, from a git URL, and through pre-commit."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from projects import ACROSS_FILES, OLD_LOSS, ROOT, command, write

GIT = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]


def call(*words, cwd=None):
    subprocess.run(words, cwd=cwd, check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path_factory):
    """The working tree as a commit, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("src", "rules"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, folder)
    for words in (["init"], ["add", "."], ["commit", "-m", "all"], ["tag", "v0"]):
        call(*GIT, *words, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_lints_explains_and_runs_without_torch(source, repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", repository)
        (requirement,) = (repository / "dist").glob("*.whl")
    call(sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--no-compile", requirement)
    write(Path.cwd(), ACROSS_FILES | {"plain.py": "print('ran')"})
    installed = [folder / "bin" / "trainlint"]
    assert not list(folder.glob("lib/*/site-packages/torch"))
    assert "error[TRN101]" in command(program=installed).stdout
    assert "## Bad" in command("explain", "TRN101", program=installed).stdout
    assert "The program finished" in command("run", "plain.py", program=installed).stdout


def test_pre_commit(repository, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path_factory.mktemp("pre-commit")))
    hooks = f"repos:\n- repo: {repository}\n  rev: v0\n  hooks:\n  - id: trainlint\n"
    call(*GIT, "init")

    def commit(files):
        write(Path.cwd(), files)
        call(*GIT, "add", ".")
        done = command("commit", "-m", "change", program=GIT)
        return done.returncode, done.stdout + done.stderr

    write(Path.cwd(), {".pre-commit-config.yaml": hooks, "trainlint.toml": "exclude = ['old']"})
    call(sys.executable, "-m", "pre_commit", "install")
    pinned = {
        "requirements.txt": "torch==0.3.1",
        "a.py": OLD_LOSS,
        "old/b.py": "x.cuda(1)",
        "chart.yaml": "gpu: {{ x }}: [",
    }
    assert commit(pinned)[0] == 0
    status, output = commit({"requirements.txt": "torch==2.13.0"})  # a.py did not change
    assert (status, "a.py:2:1" in output) == (1, True)
    status, output = commit({"requirements.txt": "torch==0.3.1", "run.yaml": "device: cuda:1"})
    assert (status, "TRN401" in output, "TRN201" in output) == (1, True, False)
