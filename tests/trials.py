"""Runs programs under the real `trainlint run`."""

import json
import os
import subprocess
import sys
from pathlib import Path

from projects import write

TRAINLINT = [sys.executable, "-m", "trainlint"]
# The Python that runs the programs, which may be an older one with an older torch.
PYTHON = os.environ.get("TRAINLINT_TRIAL_PYTHON", sys.executable)
_PATH = os.pathsep.join(filter(None, [str(Path(__file__).parent / "quick_start"), os.environ.get("PYTHONPATH")]))
TORCHRUN = [
    "--",
    PYTHON,
    "-m",
    "torch.distributed.run",
    "--nproc_per_node=2",
    *(["--standalone", "--local-addr=127.0.0.1"] if sys.executable == PYTHON else []),
]


class Trial:
    def __init__(self, files, *arguments, python=PYTHON, **variables):
        write(Path.cwd(), files)
        env = {**os.environ, "PYTHONPATH": _PATH, **variables}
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
    return subprocess.run([PYTHON, "bare.py"], capture_output=True, text=True, timeout=300)
