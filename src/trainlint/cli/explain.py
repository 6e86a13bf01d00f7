"""`trainlint explain`."""

import sys

import click

from trainlint import catalogue


@click.command("explain")
@click.argument("rule", required=False)
def command(rule: str | None) -> int:
    """Show a rule's page, by code or name. Without one, list the rules."""
    names = catalogue.select([rule or "ALL"])
    rules = [each for each in catalogue.rules().values() if each.name in names]
    if len(rules) > 1:
        width = max(map(len, names))
        click.echo("\n".join(f"{each.code}  {each.name:{width}}  {each.summary}" for each in rules))
    elif sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(rules[0].page))
    else:
        click.echo(rules[0].page, nl=False)
    return 0
