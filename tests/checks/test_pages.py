"""The examples on the rule pages are linted. A block that starts with `# NAME.EXT` is that file."""

import re

import pytest
from projects import Project, lint

from trainlint import catalogue

RULES = pytest.mark.parametrize("rule", catalogue.rules().values(), ids=lambda rule: rule.code)


def findings_in(rule, heading):
    section = re.search(rf"(?ms)^## {heading}\n(.*?)^## ", rule.page)[1]
    blocks = re.findall(r"(?ms)^```\w*\n(.*?)^```", section)
    assert blocks
    files = {name[1] if (name := re.match(r"# (\S+\.\w+)\n", text)) else "train.py": text for text in blocks}
    target = Project(rule.name, heading, files).directive("target")
    return [each.rule for each in lint(files, extend_select=[rule.name], target=target)]


@RULES
def test_page_has_every_section(rule):
    headings = re.findall(r"(?m)^## (.*)", rule.page)
    assert headings == ["What goes wrong", "The error you see", "Bad", "Good", "When to ignore it"]


@RULES
def test_bad_example_fires(rule):
    assert rule.name in findings_in(rule, "Bad")


@RULES
def test_good_example_is_clean(rule):
    assert findings_in(rule, "Good") == []
