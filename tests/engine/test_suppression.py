import pytest
from projects import lint

CALL = "import torch\nloss = f(  {}\n    torch.nn.NLLLoss2d(),\n)  {}\nx = 1  {}\n"


@pytest.mark.parametrize(
    "comment",
    ["# noqa", "# NOQA:E501,TRN201", "# trainlint: ignore[TRN201]", "# why # trainlint: ignore[TRN1, deprecated-api]"],
)
def test_on_any_line_of_the_statement_and_no_other(comment):
    assert lint({"a.py": CALL.format(comment, "", "")}) == lint({"a.py": CALL.format("", comment, "")}) == ()
    assert len(lint({"a.py": CALL.format("", "", comment)})) == 1


@pytest.mark.parametrize("comment", ["# noqa: E501", "# trainlint: ignore[TRN202]", "; '# noqa'"])
def test_other_rules_and_strings_hide_nothing(comment):
    assert len(lint({"a.py": CALL.format("", comment, "")})) == 1


def test_a_header_does_not_cover_its_body():
    text = "import torch\nif torch.nn.NLLLoss2d(\n):  # noqa: TRN201\n    torch.nn.NLLLoss2d()\n"
    assert [each.location.line for each in lint({"a.py": text})] == [4]


def test_whole_files_and_configs():
    files = {
        "a.py": CALL.format("", "", "# trainlint: ignore-file[deprecated-api]"),
        "b.jsonnet": "{cuda_device: 1}  // trainlint: ignore[TRN401]",
        "c.yaml": "gpu_id: 1  # noqa: TRN401",
    }
    assert lint(files) == ()
