"""Runs programs under the real `trainlint run`."""

import json
import subprocess
import sys
from pathlib import Path

from projects import write

TRAINLINT = [sys.executable, "-m", "trainlint"]
TORCHRUN = [
    "--",
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]


class Trial:
    def __init__(self, files, *arguments, python=sys.executable, env=None):
        write(Path.cwd(), files)
        call = [*TRAINLINT, "run", "--report", "report.json", "--python", python, *(arguments or ["train.py"])]
        done = subprocess.run(call, capture_output=True, text=True, timeout=300, env=env)
        self.status, self.stdout, self.output = done.returncode, done.stdout, done.stdout + done.stderr
        assert Path("report.json").exists(), self.output
        report = json.loads(Path("report.json").read_text())
        self.findings, self.run = report["findings"], report["run"]
        assert not self.run["probe_faults"], self.output

    @property
    def verdicts(self):
        return [(each["rule"], each["verdict"]) for each in self.findings]

    @property
    def evidence(self):
        return "\n".join(each["evidence"] for each in self.findings)


def bare(program):
    """The same program with no probe."""
    Path("bare.py").write_text(program)
    return subprocess.run([sys.executable, "bare.py"], capture_output=True, text=True, timeout=300)
