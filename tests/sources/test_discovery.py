import os
from pathlib import Path

from projects import OLD_LOSS, lint, write

import trainlint


def paths(findings):
    return [each.location.path for each in findings]


def test_gitignore_and_environments():
    names = ["a.py", "out/b.py", "sub/c.py", "sub/keep_c.py", "any/lib/d.py", "conda/e.py"]
    rules = {
        ".gitignore": "out/\n*c.py\n",
        "sub/.gitignore": "!keep_c.py\n",
        "any/pyvenv.cfg": "",
        "conda/conda-meta/x": "",
    }
    assert paths(lint(dict.fromkeys(names, OLD_LOSS) | rules)) == ["a.py", "sub/keep_c.py"]
    assert paths(trainlint.check(["out", "sub"], cache=False).findings) == ["out/b.py", "sub/keep_c.py"]


def test_exclusions_spare_a_named_file_unless_forced():
    assert lint({"old/a.py": OLD_LOSS, "trainlint.toml": "exclude = ['old']"}) == ()
    assert len(trainlint.check("old/a.py").findings) == 1
    assert trainlint.check("old/a.py", force_exclude=True).summary.files == 0


def test_what_is_skipped_is_listed():
    write(Path.cwd(), {"blob.py": b"\0\1\2", "chart.yaml": "device: {{ x }}: [", "a.py": ""})
    report = trainlint.check()
    assert (report.findings, report.summary.files) == ((), 1)
    assert [each.path for each in report.summary.skipped] == ["blob.py", "chart.yaml"]
    assert [each.code for each in trainlint.check("chart.yaml").findings] == ["TRN001"]


def test_a_broken_conda_file_is_not_called_clean():
    write(Path.cwd(), {"environment.yml": "name: [a\ndependencies:\n  - pytorch=0.3.1\n", "a.py": ""})
    (skipped,) = trainlint.check().summary.skipped
    assert (skipped.path, skipped.reason[:12]) == ("environment.yml", "invalid YAML")


def test_odd_entries_cost_only_themselves():
    os.symlink(".", "loop")
    os.symlink("missing", "dangling.py")
    os.mkfifo("pipe.py")
    found = lint({"a.py": OLD_LOSS, "huge.py": "#" * 5_000_000})
    assert [(each.location.path, each.code) for each in found] == [
        ("a.py", "TRN201"),
        ("dangling.py", "TRN001"),
        ("huge.py", "TRN001"),
        ("pipe.py", "TRN001"),
    ]


def test_alias_bomb_and_cyclic_imports():
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    files = {
        "c.yaml": bomb + "self: &s [*s]\ndevice: cuda:1\n",
        "a.py": "import yaml\nfrom b import *\nx = y\nyaml.safe_load(open('c.yaml'))['a30'][0].to(x)\n",
        "b.py": "from a import *\ny = x\n",
    }
    assert paths(lint(files)) == ["c.yaml"]


def test_user_code_is_never_run():
    lint(
        {
            "setup.py": "open('ran', 'w')",
            "a.py": "import setup",
            "b.yaml": "device: !!python/object/apply:os.mkdir [ran]",
        }
    )
    assert not Path("ran").exists()
