"""How many findings each rule has."""

from collections import Counter

from trainlint.findings import Report


def rows(report: Report) -> list[dict[str, object]]:
    counts = Counter((finding.code, finding.rule) for finding in report.findings)
    fixable = Counter(finding.code for finding in report.findings if finding.fix)
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [{"code": code, "rule": rule, "count": count, "fixable": fixable[code]} for (code, rule), count in ordered]


def render(report: Report) -> str:
    lines = (
        f"{row['count']:>5}  {row['code']}  {row['rule']}" + f" ({row['fixable']} fixable)" * bool(row["fixable"])
        for row in rows(report)
    )
    return "\n".join(lines)
