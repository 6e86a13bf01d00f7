"""Times trainlint beside flake8 and LibCST's bare parse, in one go, on a folder of source that is copied first."""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PYTHON = [sys.executable]
TRAINLINT = [*PYTHON, "-m", "trainlint", "--exit-zero"]
PARSE = "import libcst, pathlib\nfor path in pathlib.Path().rglob('*.py'): libcst.parse_module(path.read_bytes())"


def measure(folder, *command):
    """CPU seconds and wall seconds."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--flake8", required=True, help="a flake8 from an environment without trainlint's plugin")
    parser.add_argument("--quick", action="store_true", help="leave out the bare parse and flake8 with the plugin")
    args = parser.parse_args()
    flake8_options = ["-j1", "--isolated", "--exit-zero"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(args.folder, Path(scratch, "tree"), ignore=shutil.ignore_patterns(".*")))
        flake8, _ = measure(folder, args.flake8, *flake8_options)
        cold, one_job = measure(folder, *TRAINLINT, "-j1")
        warm, _ = measure(folder, *TRAINLINT)
        edited = min(folder.rglob("*.py"), key=lambda path: (abs(path.read_bytes().count(b"\n") - 500), path))
        edited.write_bytes(edited.read_bytes() + b"\nedited = 1\n")
        _, one_file = measure(folder, *TRAINLINT, edited)
        _, import_libcst = measure(folder, *PYTHON, "-c", "import libcst")
        shutil.rmtree(folder / ".trainlint_cache")
        _, two_jobs = measure(folder, *TRAINLINT, "-j2")
        print(f"flake8 took {flake8:.1f} s of CPU")
        print(f"{cold / flake8:6.2f}  cold, one job, to flake8")
        print(f"{warm / flake8:6.3f}  nothing changed, to flake8")
        print(f"{one_job / two_jobs:6.2f}  speed-up with two jobs")
        print(
            f"{one_file / import_libcst:6.2f}  {edited.relative_to(folder)} edited and passed alone, to `import libcst`"
        )
        if not args.quick:
            shutil.rmtree(folder / ".trainlint_cache")
            print(
                f"{measure(folder, *PYTHON, '-m', 'flake8', *flake8_options)[0] / flake8:6.2f}  flake8 with the plugin"
            )
            print(f"{measure(folder, *PYTHON, '-c', PARSE)[0] / flake8:6.2f}  LibCST's parse alone")


if __name__ == "__main__":
    main()
