"""`trainlint check`."""

import os
import sys
from pathlib import Path
from typing import Any, get_args

import click

from trainlint import api
from trainlint.cli import options
from trainlint.findings import SEVERITIES, Severity
from trainlint.output import concise, json_, text
from trainlint.output.full import Full
from trainlint.settings import OutputFormat


@click.command("check")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@options.selection
@options.listed("--exclude", "PATTERNS", "Skip these paths, written as in .gitignore.")
@click.option("--force-exclude", is_flag=True, help="Apply the exclusions to named files too.")
@click.option("--follow-pins", is_flag=True, help="For a named pin file, also lint the folder that it governs.")
@click.option("--fail-on", type=click.Choice(SEVERITIES), help="The lowest severity that fails.  [default: warning]")
@click.option("--exit-zero", is_flag=True, help="Exit 0 whatever is found.")
@click.option("--output-format", type=click.Choice(get_args(OutputFormat)), help="[default: full]")
@click.option("-j", "--jobs", type=int, help="Worker processes.  [default: by cores and files]")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
@click.option("--cache-dir", metavar="DIR", help="[default: .trainlint_cache]")
@click.option("--stdin-filename", metavar="PATH", help="Lint standard input as if it were this file.")
def command(
    paths: tuple[str, ...], fail_on: Severity | None, exit_zero: bool, output_format: OutputFormat | None,
    no_cache: bool, stdin_filename: str | None, **given: Any,
) -> int:  # fmt: skip
    """Lint files and folders, by default the current one. Your code is never imported or run."""
    sources: dict[str, str | bytes] = {}
    if stdin_filename or "-" in paths:
        sources[stdin_filename or "stdin.py"] = sys.stdin.buffer.read()
        paths = (*sources, *(path for path in paths if path != "-"))
    report = api.check(paths or ["."], cache=not no_cache, sources=sources, **given)
    settings = options.resolver(given["config"]).scope(Path.cwd()).settings
    output_format = output_format or settings.output_format
    if output_format == "json":
        click.echo(json_.render(report))
    else:
        full = Full({Path(os.path.abspath(path)): data for path, data in sources.items()}, options.style)
        for finding in report.findings:
            click.echo(full.render(finding) if output_format == "full" else concise.render(finding))
    if output_format != "json" or report.summary.faults or not report.summary.files:
        click.echo("\n".join(text.summary(report)), err=output_format != "full")
    failed = any(finding.reaches(fail_on or settings.fail_on) for finding in report.findings)
    return 2 if report.summary.faults else int(failed and not (exit_zero or settings.exit_zero))
