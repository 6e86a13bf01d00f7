"""The tables of public repositories, and their trees at the listed commits."""

import csv
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
PATTERNS = (
    "*.py *.ipynb *.yaml *.yml *.json *sonnet *.toml *.cfg *.txt *.in *.lock *.sh *.slurm *.sbatch *.md *ockerfile*"
)


def rows(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def check_out(clones, repo, commit, folder):
    """Only the kinds of file that trainlint reads. `clones` has a git clone of each repository as OWNER+NAME."""
    clone = clones / repo.replace("/", "+")
    source = clone / "repo" if (clone / "repo").is_dir() else clone
    subprocess.run(["git", "clone", "-q", "--shared", "--no-checkout", source, folder], check=True)
    subprocess.run(["git", "sparse-checkout", "set", "--no-cone", *PATTERNS.split()], cwd=folder, check=True)
    # A mirror may lack its largest files, and git then fails after it has written the others.
    subprocess.run(["git", "checkout", "-q", commit], cwd=folder, capture_output=True)
