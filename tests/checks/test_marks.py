"""Every fixture and case gives exactly the findings that it marks."""

import pytest
from projects import cases, fixtures, lint, places

from trainlint import catalogue
from trainlint.checks.registry import registry

FIXTURES, CASES = fixtures(), cases()


def compare(project, findings):
    assert sorted(set(places(findings))) == sorted(project.marks)
    for place, finding in zip(places(findings), findings, strict=True):
        assert project.marks[place] in ("", finding.severity)


@pytest.mark.parametrize("project", FIXTURES, ids=str)
def test_fixture_under_all_default_rules(project):
    compare(project, lint(project.files, extend_select=[project.rule], target=project.directive("target")))


@pytest.mark.parametrize("project", CASES, ids=str)
def test_case_under_its_own_rule(project):
    rules = [project.rule, *project.directive("select")]
    compare(project, lint(project.files, select=rules, target=project.directive("target")))


@pytest.mark.parametrize("rule", catalogue.rules())
def test_rule_has_as_many_silent_examples_as_firing_ones(rule):
    firing = [project.fires for project in (*FIXTURES, *CASES) if project.rule == rule]
    assert 0 < firing.count(True) <= firing.count(False)
    assert {project.fires for project in FIXTURES if project.rule == rule} == {True, False}


def test_every_check_has_a_page():
    known = registry()
    assert {*known.traces, *known.configs, *known.pins} <= set(catalogue.rules())
