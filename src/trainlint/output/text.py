"""What the formats for people share."""

import re
from collections import Counter

from trainlint.findings import SEVERITIES, Report

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Users' text stays text: no line break or escape code in it reaches the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def summary(report: Report) -> list[str]:
    files, skipped, partly, faults, baselined = (
        getattr(report.summary, name) for name in report.summary.__struct_fields__
    )
    lines = [f"skipped {plain(each.path)}: {plain(each.reason)}" for each in skipped[:5]]
    lines += [f"skipped {len(skipped) - 5} more; `--output-format json` lists them"] * (len(skipped) > 5)
    lines += [f"internal fault on {plain(each.path)}: {plain(each.reason)}" for each in faults]
    counts = Counter(finding.severity for finding in report.findings)
    found = ", ".join(counted(counts[each], each) for each in reversed(SEVERITIES) if counts[each])
    limit = f" In {partly}, some calls were too deep or too many to follow." if partly else ""
    limit += f" The baseline excuses {baselined} more." if baselined else ""
    return [
        *lines,
        f"{found or 'No findings'} in {counted(files, 'file')}.{limit}" if files else "No file was checked.",
    ]
