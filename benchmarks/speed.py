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
from functools import partial
from os import sched_getaffinity, sched_setaffinity, wait4, waitstatus_to_exitcode
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

import psutil
from repositories import HERE, check_out, rows

EXAMPLES, TIMM = "pytorch/examples", "huggingface/pytorch-image-models"
FLAKE8, TRANSFORMERS = "flake8==7.5.0", "transformers==5.27.1"
TOOLS = {
    "trainlint": [FLAKE8, HERE.parent],
    "flake8": [FLAKE8],
    "torchfix": ["torchfix==0.7.0"],
    "torch-preflight": ["torch-preflight==0.5.0"],
}
PARSE = "import libcst, pathlib\nfor path in pathlib.Path().rglob('*.py'): libcst.parse_module(path.read_bytes())"
OURS, PLAIN = ("trainlint", "-j1"), ("flake8", "-j1", "--isolated")
PLUGIN, LIBCST = ("trainlint/flake8", *PLAIN[1:]), ("trainlint/python", "-c", PARSE)
TORCHFIX, PREFLIGHT = ("torchfix", "-j1", "."), ("torch-preflight", "check", "-j1", ".")


class Job(NamedTuple):
    folder: Path
    call: tuple  # a tool's name or `environment/program`, then the arguments
    clears_cache: bool = False


def cold(folder, call):
    return Job(folder, call, clears_cache=True)


class Bench:
    def __init__(self, clones, work):
        self.clones, self.work = clones, work
        for tool, requirements in TOOLS.items():
            subprocess.run([sys.executable, "-m", "venv", work / tool], check=True)
            self.pip(tool, *requirements)

    def pip(self, tool, *arguments):
        subprocess.run([self.work / tool / "bin" / "pip", "install", "-q", *arguments], check=True)

    def tree(self, repo, copy=""):
        folder = self.work / "trees" / (repo + copy)
        if not folder.exists():
            commits = {row["repo"]: row["commit"] for row in rows(HERE / "corpus.tsv")}
            check_out(self.clones, repo, commits[repo], folder)
        return folder

    def start(self, job, core=None):
        if job.clears_cache:
            shutil.rmtree(job.folder / ".trainlint_cache", ignore_errors=True)
        environment, _, program = job.call[0].partition("/")
        command = [self.work / environment / "bin" / (program or environment), *job.call[1:]]
        pin = None if core is None else partial(sched_setaffinity, 0, {core})
        return psutil.Popen(command, cwd=job.folder, stdout=DEVNULL, stderr=DEVNULL, preexec_fn=pin)

    def wall(self, job):
        process, started = self.start(job), time.perf_counter()
        reap(process.pid)
        return time.perf_counter() - started

    def cpu_ratio(self, *pair):
        """Both share one core, and the quicker repeats, so that a machine whose speed drifts slows both alike."""
        core, times = min(sched_getaffinity(0)), ([], [])
        # The objects are kept, or `subprocess` would reap their processes before we do.
        latest, running = [self.start(job, core) for job in pair], 2
        while running:
            pid, seconds = reap(-1)
            side = [process.pid for process in latest].index(pid)
            times[side].append(seconds)
            if all(times):
                running -= 1
            else:
                latest[side] = self.start(pair[side], core)
        return statistics.mean(times[0]) / statistics.mean(times[1])

    def peak_memory(self, job):
        """In GB, of all its processes together."""
        process, peak = self.start(job), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
            time.sleep(0.5)
        return peak / 1e9


def reap(pid):
    """The process that ended, and its CPU time with that of its children."""
    pid, status, usage = wait4(pid, 0)
    if waitstatus_to_exitcode(status) not in (0, 1):  # 1 is for findings
        sys.exit(f"a timed command ended with status {waitstatus_to_exitcode(status)}")
    return pid, usage.ru_utime + usage.ru_stime


def lines_in(folder):
    return sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))


def beside_flake8(bench, folder):
    flake8 = Job(folder, PLAIN)
    yield "cold, to flake8", bench.cpu_ratio(cold(folder, OURS), flake8)
    yield "flake8 with the plugin, to without", bench.cpu_ratio(cold(folder, PLUGIN), flake8)
    yield "LibCST's parse, to flake8", bench.cpu_ratio(Job(folder, LIBCST), flake8)


def examples(bench):
    folder = bench.tree(EXAMPLES)
    yield from beside_flake8(bench, folder)
    yield "TorchFix, to trainlint", bench.cpu_ratio(Job(folder, TORCHFIX), cold(folder, OURS))
    yield "torch-preflight, to trainlint", bench.cpu_ratio(Job(folder, PREFLIGHT), cold(folder, OURS))


def timm(bench):
    folder = bench.tree(TIMM)
    yield from beside_flake8(bench, folder)
    yield "speed-up with two jobs", bench.wall(cold(folder, OURS)) / bench.wall(cold(folder, ("trainlint", "-j2")))
    yield "nothing changed, to flake8", bench.cpu_ratio(Job(folder, ("trainlint",)), Job(folder, PLAIN))
    for edited in sorted(folder.rglob("*.py"), key=lambda path: (abs(path.read_bytes().count(b"\n") - 500), path))[:3]:
        text = edited.read_bytes()
        edited.write_bytes(text + b"\nedited = 1\n")
        alone = bench.wall(Job(folder, ("trainlint", "--force-exclude", "--follow-pins", edited)))
        edited.write_bytes(text)
        bare = bench.wall(Job(folder, ("trainlint/python", "-c", "import libcst")))
        yield "one edited file, to `import libcst`", alone / bare


def transformers(bench):
    small, large = bench.tree(TIMM), bench.work / "trees" / "transformers"
    if not large.exists():
        bench.pip("flake8", "--no-deps", "--no-compile", "--target", large, TRANSFORMERS)
    ratio = bench.cpu_ratio(cold(large, OURS), cold(small, OURS))
    yield "time per line, to timm's", ratio * lines_in(small) / lines_in(large)
    yield "GB with four jobs, the most by default", bench.peak_memory(cold(large, ("trainlint", "-j4")))


def data(bench):
    plain, beside = bench.tree(EXAMPLES), bench.tree(EXAMPLES, copy="-with-data")
    if not (images := beside / "photos").exists():
        images.mkdir()
        for number in range(100_000):
            (images / f"{number}.jpg").touch()
        for number in range(20):
            boxes = '{"id": 1, "box": [1, 2, 3, 4]},\n' * 10_000 * (number + 1)
            (images / f"{number}.json").write_text(f"[{boxes}0]")
    yield "with 100,000 images and 65 MB of JSON, to without", bench.cpu_ratio(cold(beside, OURS), cold(plain, OURS))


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
