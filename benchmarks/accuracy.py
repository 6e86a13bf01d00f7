"""Measures trainlint on public repositories, which are only read. CLONES has a git clone of each as OWNER+NAME.

accuracy.py recall CLONES             the bugs in bugs.tsv, before and after their fixes
accuracy.py findings CLONES [TABLE]   every finding on corpus.tsv or another table, as sorted lines to diff
accuracy.py precision LABELS          the share of each label, per rule
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from repositories import HERE, check_out, rows

SLACK = 2  # lines by which a finding may be off a listed place


@cache
def lint(command, clones, repo, commit, flags=""):
    with tempfile.TemporaryDirectory() as folder:
        check_out(clones, repo, commit, folder)
        call = [*shlex.split(command), "check", "--no-cache", "--output-format", "json", *flags.split()]
        done = subprocess.run(call, cwd=folder, capture_output=True, text=True)
    if done.returncode > 1 or not json.loads(done.stdout)["summary"]["files"]:
        sys.exit(f"{repo} at {commit} could not be measured: {done.stderr}")
    return json.loads(done.stdout)["findings"]


def spans(finding):
    return [finding["location"], *(each["location"] for each in finding["related"])]


def is_at(span, listed):
    if listed.startswith("cell"):
        return f"cell{span['cell']}" == listed
    bounds = [int(number) for number in listed.split("-")]
    return bounds[0] - SLACK <= span["line"] <= bounds[-1] + SLACK


def recall(args):
    caught, total = Counter(), Counter()
    for bug in rows(HERE / "bugs.tsv"):
        places = {path: lines.split(",") for path, lines in (each.rsplit(":", 1) for each in bug["places"].split(";"))}

        def concerned(commit, bug=bug, places=places):
            found = lint(args.command, args.clones, bug["repo"], commit, bug["flags"])
            ours = (each for each in found if each["rule"] in bug["rule"].split(","))
            return [each for each in ours if any(span["path"] in places for span in spans(each))]

        before = concerned(bug["buggy"])
        hit = any(is_at(span, at) for each in before for span in spans(each) for at in places.get(span["path"], ()))
        stays = hit and bug["fixed"] != "-" and len(concerned(bug["fixed"])) >= len(before)
        print(
            "still reported" if stays else "caught" if hit else "missed",
            bug["rule"],
            bug["repo"],
            bug["places"],
            flush=True,
        )
        for group in (bug["rule"], f"({bug['reach']})", "(all)"):
            caught[group] += hit
            total[group] += 1
    for group in sorted(total):
        print(f"{caught[group]:3} of {total[group]:3}  {group}")


def findings(args):
    for row in rows(args.table):
        for each in lint(args.command, args.clones, row["repo"], row["commit"]):
            at = each["location"]
            print(row["repo"], at["path"], at["cell"] or "", at["line"], each["rule"], each["message"], sep="\t")


def precision(args):
    counts = defaultdict(Counter)
    for row in rows(args.labels):
        for group in (row["rule"], "(all)"):
            counts[group][row["label"]] += 1
    for group, labels in sorted(counts.items()):
        print(f"{labels['true']:4} true {labels['noise']:4} noise {labels['false']:4} false  {group}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--command", default=f"{sys.executable} -m trainlint", help="the trainlint to measure")
    verbs = parser.add_subparsers(required=True)
    for action in (recall, findings, precision):
        verb = verbs.add_parser(action.__name__)
        verb.set_defaults(action=action)
        verb.add_argument("labels" if action is precision else "clones", type=lambda text: Path(text).resolve())
        if action is findings:
            verb.add_argument("table", nargs="?", default=HERE / "corpus.tsv")
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
