"""The program that `probe_overhead.py` times. It prints the median time of a step."""

import argparse
import statistics
import time

import torch
from torch import nn

parser = argparse.ArgumentParser()
for name in ("layers", "width", "context", "batch", "steps"):
    parser.add_argument(f"--{name}", type=int, required=True)
args = parser.parse_args()
device = "cuda" if torch.cuda.is_available() else "cpu"
SYMBOLS, WARM_UP = 8192, 10

layer = nn.TransformerEncoderLayer(args.width, args.width // 64, 4 * args.width, batch_first=True)
body = nn.TransformerEncoder(layer, args.layers)
model = nn.Sequential(nn.Embedding(SYMBOLS, args.width), body, nn.Linear(args.width, SYMBOLS)).to(device)
optimizer = torch.optim.AdamW(model.parameters())
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
times = []
for _ in range(WARM_UP + args.steps):
    started = time.perf_counter()
    ids = torch.randint(SYMBOLS, (args.batch, args.context), device=device)
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten())
    loss.backward()
    optimizer.step()
    scheduler.step()
    loss.item()  # as logging does, which also waits for the GPU
    times.append(time.perf_counter() - started)
machine = torch.cuda.get_device_name(0) if device == "cuda" else "CPU"
print(f"step {statistics.median(times[WARM_UP:])} {machine}, torch {torch.__version__}")
