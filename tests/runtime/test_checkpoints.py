"""A trial never replaces or removes what the user has saved."""

from pathlib import Path

from programs import LOOP
from trials import Trial

OLD = b"PK\x03\x04 the user's own"


def files():
    ours = ("report.json", ".git", ".trainlint_cache")
    return {
        path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.parts[0] not in ours
    }


def test_writes_copies_renames_and_removals_go_to_the_mirror():
    program = (
        LOOP
        + """\
import os, pathlib, shutil
from safetensors.torch import load_file, save_file

state = {"w": torch.ones(2)}
torch.save(state, "snapshot")
torch.save(state, f=pathlib.Path("last.pt"))
with open("opened.bin", "wb") as file:
    torch.save(state, file)
torch.save(state, "draft")
os.replace("draft", "renamed.pth")
shutil.copyfile("last.pt", "best.pth.tar")
shutil.copy2("last.pt", "copied")
os.symlink("last.pt", "link.pt")
os.rename("older.pt", "rotated.pt")
save_file(state, "model.safetensors")
pathlib.Path("older.pt").unlink()
shutil.rmtree(path="runs")
for name in ("snapshot", "last.pt", "opened.bin", "renamed.pth", "best.pth.tar", "copied", "link.pt"):
    assert os.path.exists(name) and torch.load(name)["w"].sum() == 2, name
assert torch.load("last.pt", mmap=True)["w"].sum() == load_file("model.safetensors")["w"].sum() == 2
pathlib.Path("log.txt").write_text("not a checkpoint")
"""
    )
    names = [
        "snapshot",
        "last.pt",
        "opened.bin",
        "renamed.pth",
        "best.pth.tar",
        "model.safetensors",
        "older.pt",
        "runs/a.ckpt",
    ]
    before = {"train.py": program.encode(), **dict.fromkeys(names, OLD)}
    trial = Trial(before)
    assert trial.run["ending"] == "finished", trial.output
    assert files() == {**before, "log.txt": b"not a checkpoint"}
    assert "last.pt" in trial.run["diverted"]
    assert trial.run["kept"] == ["older.pt", "runs"]


def test_what_another_run_saves_meanwhile_is_kept():
    program = """\
import os, subprocess, sys, tempfile

subprocess.run([sys.executable, "-I", "-c", "open('epoch9.pt', 'w').write('theirs')"])
os.remove("epoch9.pt")
with tempfile.NamedTemporaryFile(suffix=".pt", dir="."):
    pass
"""
    trial = Trial({"train.py": program})
    assert (trial.run["ending"], trial.run["kept"]) == ("finished", ["epoch9.pt"]), trial.output
    assert files() == {"train.py": program.encode(), "epoch9.pt": b"theirs"}


def test_allow_writes():
    Trial({"train.py": "import torch\ntorch.save(1, 'last.pt')\n", "last.pt": OLD}, "--allow-writes", "train.py")
    assert files()["last.pt"] != OLD


def test_an_unlimited_run_is_the_real_thing():
    assert (
        Trial({"train.py": "open('last.pt', 'w').write('new')\n", "last.pt": OLD}, "--steps", "0", "train.py").status
        == 0
    )
    assert files()["last.pt"] == b"new"


def test_lightning():
    program = """\
import lightning, torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


saver = lightning.pytorch.callbacks.ModelCheckpoint("out", save_last=True, enable_version_counter=False)
trainer = lightning.Trainer(max_epochs=3, logger=False, callbacks=[saver], accelerator="cpu")
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(2, 4)))
assert torch.load("out/last.ckpt")["global_step"] == 6
Model.load_from_checkpoint(saver.best_model_path)
"""
    before = {"train.py": program.encode(), "out/last.ckpt": OLD}
    trial = Trial(before)
    assert (trial.run["ending"], trial.run["steps"]) == ("finished", 6), trial.output
    assert files() == before


def test_transformers_trainer():
    program = """\
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

ids = torch.arange(8)
model = GPT2LMHeadModel(GPT2Config(n_embd=8, n_layer=1, n_head=1))
arguments = TrainingArguments("out", max_steps=99, save_steps=2, save_total_limit=1, report_to=[], use_cpu=True)
Trainer(model, arguments, train_dataset=[{"input_ids": ids, "labels": ids}] * 8).train()
"""
    before = {
        "train.py": program.encode(),
        "out/checkpoint-2/model.safetensors": OLD,
        "out/checkpoint-2/config.json": b"{}",
    }
    trial = Trial(before, "--steps", "7", "train.py")
    assert (trial.status, trial.run["ending"], trial.run["steps"]) == (0, "steps", 7), trial.output
    assert files() == before
    assert [path.name for path in Path("out").iterdir()] == ["checkpoint-2"]
