import pytest
from projects import lint

from trainlint import UsageError

TWO = "import torch\ntorch.nn.NLLLoss2d().cuda(1)\n"


def codes(files, **options):
    return [(each.location.path, each.code) for each in lint(files, **options)]


def test_a_narrower_selector_wins_and_the_command_line_starts_afresh():
    files = {
        "a.py": TWO,
        "pyproject.toml": "[tool.trainlint]\nselect = ['TRN401', 'TRN2']\nignore = ['TRN4', 'TRN201']",
    }
    assert codes(files) == [("a.py", "TRN401")]
    assert codes(files, select=["deprecated-api"]) == [("a.py", "TRN201")]


def test_nearest_settings_per_file_ignores_and_target():
    files = {
        **dict.fromkeys(["a.py", "tests/b.py", "old/c.py"], TWO),
        "trainlint.toml": "ignore = ['TRN401']\n[per-file-ignores]\n'tests/*' = ['TRN2']",
        "old/pyproject.toml": "[tool.trainlint]\ntarget = ['torch=0.3']",
    }
    assert codes(files) == [("a.py", "TRN201"), ("old/c.py", "TRN401")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extend_select = []", "did you mean `extend-select`"),
        ("ignore = ['hardcoded-devise']", "did you mean `hardcoded-device`"),
        ("fail-on = 'fatal'", "fail-on"),
        ("target = ['toch=2']", "did you mean `torch`"),
        ("select = [", "trainlint.toml"),
    ],
)
def test_bad_settings_name_the_fault(text, message):
    with pytest.raises(UsageError, match=message):
        lint({"a.py": "", "trainlint.toml": text})
