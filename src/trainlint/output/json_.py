"""The report as one JSON object."""

import json

import msgspec


def render(report: object) -> str:
    # The standard encoder, unlike msgspec's, accepts file names that are not valid Unicode.
    return json.dumps(msgspec.to_builtins(report), indent=2)
