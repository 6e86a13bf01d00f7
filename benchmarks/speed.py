"""Times this checkout of trainlint beside its peers, and prints ratios. Each tool gets a virtual environment in WORK.

CLONES has a git clone of pytorch/examples and of huggingface/pytorch-image-models, as OWNER+NAME.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from os import wait4, waitstatus_to_exitcode
from pathlib import Path
from typing import NamedTuple

import psutil
from repositories import HERE, check_out, rows

FLAKE8, TRANSFORMERS = "flake8==7.5.0", "transformers==5.27.1"
TOOLS = {
    "trainlint": [FLAKE8, HERE.parent],
    "flake8": [FLAKE8],
    "torchfix": ["torchfix==0.7.0"],
    "torch-preflight": ["torch-preflight==0.5.0"],
}
FLAKE8_OPTIONS = ["-j1", "--isolated"]
PARSE = "import libcst, pathlib\nfor path in pathlib.Path().rglob('*.py'): libcst.parse_module(path.read_bytes())"


class Cost(NamedTuple):
    cpu: float
    wall: float


class Bench:
    def __init__(self, clones, work):
        self.clones, self.work = clones, work
        for tool, requirements in TOOLS.items():
            subprocess.run([sys.executable, "-m", "venv", work / tool], check=True)
            self.pip(tool, *requirements)

    def pip(self, tool, *arguments):
        subprocess.run([self.work / tool / "bin" / "pip", "install", "-q", *arguments], check=True)

    def tree(self, repo):
        folder = self.work / "trees" / repo
        if not folder.exists():
            commits = {row["repo"]: row["commit"] for row in rows(HERE / "corpus.tsv")}
            check_out(self.clones, repo, commits[repo], folder)
        return folder

    def start(self, folder, tool, *arguments, cold=True):
        """`tool` is a name, or `environment/program`."""
        if cold:
            shutil.rmtree(folder / ".trainlint_cache", ignore_errors=True)
        environment, _, program = tool.partition("/")
        command = [self.work / environment / "bin" / (program or environment), *arguments]
        return psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def cost(self, *call, cold=True):
        started, process = time.perf_counter(), self.start(*call, cold=cold)
        _, status, usage = wait4(process.pid, 0)
        if waitstatus_to_exitcode(status) not in (0, 1):  # 1 is for findings
            sys.exit(f"{call} failed")
        return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started)

    def peak_memory(self, *call):
        """In GB, of all its processes together."""
        process, peak = self.start(*call), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
            time.sleep(0.5)
        return peak / 1e9


def lines_in(folder):
    return sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))


def examples(bench):
    folder = bench.tree("pytorch/examples")
    flake8, ours = bench.cost(folder, "flake8", *FLAKE8_OPTIONS).cpu, bench.cost(folder, "trainlint", "-j1").cpu
    yield "cold, to flake8", ours / flake8
    yield "flake8 with the plugin, to without", bench.cost(folder, "trainlint/flake8", *FLAKE8_OPTIONS).cpu / flake8
    yield "LibCST's parse, to flake8", bench.cost(folder, "trainlint/python", "-c", PARSE).cpu / flake8
    yield "TorchFix, to trainlint", bench.cost(folder, "torchfix", "-j1", ".").cpu / ours
    yield "torch-preflight, to trainlint", bench.cost(folder, "torch-preflight", "check", "-j1", ".").cpu / ours


def timm(bench):
    folder = bench.tree("huggingface/pytorch-image-models")
    flake8, ours = bench.cost(folder, "flake8", *FLAKE8_OPTIONS).cpu, bench.cost(folder, "trainlint", "-j1")
    yield "cold, to flake8", ours.cpu / flake8
    yield "nothing changed, to flake8", bench.cost(folder, "trainlint", cold=False).cpu / flake8
    for edited in sorted(folder.rglob("*.py"), key=lambda path: (abs(path.read_bytes().count(b"\n") - 500), path))[:3]:
        text = edited.read_bytes()
        edited.write_bytes(text + b"\nedited = 1\n")
        alone = bench.cost(folder, "trainlint", "--force-exclude", "--follow-pins", edited, cold=False).wall
        edited.write_bytes(text)
        yield (
            "one edited file, to `import libcst`",
            alone / bench.cost(folder, "trainlint/python", "-c", "import libcst", cold=False).wall,
        )
    yield "speed-up with two jobs", ours.wall / bench.cost(folder, "trainlint", "-j2").wall
    yield "flake8 with the plugin, to without", bench.cost(folder, "trainlint/flake8", *FLAKE8_OPTIONS).cpu / flake8
    yield "LibCST's parse, to flake8", bench.cost(folder, "trainlint/python", "-c", PARSE).cpu / flake8


def transformers(bench):
    small, large = bench.tree("huggingface/pytorch-image-models"), bench.work / "trees" / "transformers"
    if not large.exists():
        bench.pip("flake8", "--no-deps", "--no-compile", "--target", large, TRANSFORMERS)
    per_line = [bench.cost(each, "trainlint", "-j1").cpu / lines_in(each) for each in (large, small)]
    yield "time per line, to timm's", per_line[0] / per_line[1]
    yield "GB with five jobs, the most by default", bench.peak_memory(large, "trainlint", "-j5")


def data(bench):
    folder = bench.tree("pytorch/examples")
    without = bench.cost(folder, "trainlint", "-j1").cpu
    (images := folder / "photos").mkdir()
    for number in range(100_000):
        (images / f"{number}.jpg").touch()
    for number in range(20):
        (images / f"{number}.json").write_text("[" + '{"id": 1, "box": [1, 2, 3, 4]},\n' * 10_000 * (number + 1) + "0]")
    beside = bench.cost(folder, "trainlint", "-j1").cpu
    shutil.rmtree(images)
    yield "with 100,000 images and 65 MB of JSON, to without", beside / without


def main():
    suites = {each.__name__: each for each in (examples, timm, data, transformers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=suites, default=suites)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    bench = Bench(args.clones.resolve(), args.work.resolve())
    for name in args.only:
        figures = defaultdict(list)
        for _ in range(args.rounds):
            for title, figure in suites[name](bench):
                figures[title].append(figure)
        for title, seen in figures.items():
            print(f"{statistics.median(seen):7.3f} ({min(seen):.3f} to {max(seen):.3f})  {name}: {title}", flush=True)


if __name__ == "__main__":
    main()
