"""Each shape of row in the API table finds its uses, and no others."""

import pytest
from projects import lint

HOOK = "class Model({}):\n    def validation_epoch_end(self, outputs):\n        pass\n"
SCHEDULER = (
    "class Warmup(torch.optim.lr_scheduler._LRScheduler):\n    def __init__(self, o):\n        super().__init__({})\n"
)


def messages(code):
    header = "import numpy as np, pytorch_lightning as pl, torch\n"
    return [each.message for each in lint({"train.py": header + code}, select=["deprecated-api", "removed-api"])]


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("pl.Trainer(gpus=1)", "`gpus=` of `lightning.pytorch.Trainer`"),
        (SCHEDULER.format("o, -1, False"), "`verbose=` of"),
        ("torch.fft(x, 2)", "`torch.fft()`"),
        ("from torch.utils.checkpoint import checkpoint\ncheckpoint(f, x)", "omitting `use_reentrant=`"),
        (HOOK.format("pl.LightningModule"), "the hook `validation_epoch_end`"),
        ("x.symeig()", "`.symeig`"),
        ("iter(torch.utils.data.DataLoader(data)).next()", "`.next()`"),
        ("from torch._six import int_classes", "`torch._six.int_classes` was removed in torch 1.9"),
        ("print(torch._six.int_classes)", "`torch._six.int_classes`"),
        ("x.astype(np.float)", "`numpy.float`"),
    ],
)
def test_is_reported_once(code, start):
    (message,) = messages(code)
    assert message.startswith(start)


@pytest.mark.parametrize(
    "code",
    [
        "pl.Trainer(devices=1)",
        SCHEDULER.format("o, -1"),
        "import torch.fft\ntorch.fft.fft(x)",
        "torch.utils.checkpoint.checkpoint(f, x, use_reentrant=False)",
        "def run(f, **options):\n    torch.utils.checkpoint.checkpoint(f, **options)",
        HOOK.format("torch.nn.Module"),
        "Prefetcher(torch.utils.data.DataLoader(data)).next()",
        "from vendor.compat import TORCH_2_4\nif not TORCH_2_4:\n    torch.cuda.amp.GradScaler()",
        "np.float = float\nx.astype(np.float)",
    ],
)
def test_is_silent(code):
    assert messages(code) == []
