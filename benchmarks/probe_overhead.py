"""How much longer a small transformer's step takes under `trainlint run`. Uses the GPU if there is one."""

import argparse
import re
import statistics
import subprocess
import sys
from pathlib import Path

import torch

PROGRAM = Path(__file__).with_name("small_transformer.py")
GPU_SHAPE = "--layers 6 --width 384 --context 256 --batch 64 --steps 100"
CPU_SHAPE = "--layers 2 --width 128 --context 64 --batch 8 --steps 100"


def step_time(launcher, shape):
    done = subprocess.run([*launcher, PROGRAM, *shape.split()], capture_output=True, text=True, check=True)
    seconds, machine = re.search(r"(?m)^step (\S+) (.*)", done.stdout).groups()
    return float(seconds), machine


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--shape", default=GPU_SHAPE if torch.cuda.is_available() else CPU_SHAPE)
    args = parser.parse_args()
    # A limit that is never reached keeps all that a trial does switched on.
    probed = [sys.executable, "-m", "trainlint", "run", "--steps", "1000", "--python", sys.executable]
    ratios = []
    for _ in range(args.rounds):
        (plain, machine), (watched, _) = step_time([sys.executable], args.shape), step_time(probed, args.shape)
        ratios.append(watched / plain)
        print(f"{plain * 1000:.2f} ms without, {watched * 1000:.2f} ms with")
    print(f"overhead {statistics.median(ratios) - 1:+.1%} (median of {args.rounds}) on {machine}: {args.shape}")


if __name__ == "__main__":
    main()
