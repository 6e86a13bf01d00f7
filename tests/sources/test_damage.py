"""Damaged input never ends a run."""

import random

import pytest
from projects import lint

SAMPLES = {
    "a.jsonnet": "local a = 1, f(x) = {b: x};\n"
    "{ local c = [a, 'd'], cuda_device+: 'cuda:' + a, e(y): |||\n z\n|||, [k]: 2 }",
    "b.toml": '[[x.y]]\ndevice = { a = ["cuda:1", 2] }\n"q.r" = """s"""\n[z]\ngpu_id = 1\n',
    "c.yml": "dependencies:\n  - &a pytorch=1.7=py_cudnn7.6_0\n  - pip: [torch==1.4, -r x]\ndevice: *a\n",
    "requirements.txt": "-f https://x.invalid/whl/cu118\n"
    "torch>=1.2,<2 ; os_name=='a' \\\n --hash=a\ntorchvision==0.5.0+cu92\n",
    "Dockerfile": "ARG A=8.0\nFROM nvidia/cuda:${A}-cudnn5 AS b\n"
    "RUN pip install 'torch==1.1' && conda install cudnn=5\n",
    "pyproject.toml": "[tool.poetry.dependencies]\ntorch = [{version = '^1.7 || ~2'}]\npython = '3.8'\n",
    "setup.cfg": "[options]\ninstall_requires =\n  torch==1.4\npython_requires = >=3\n",
    "run.sh": "N=2\nmodule load cudnn/5.1\ncd a && torchrun --nnodes=$N --nproc_per_node 2 train.py \\\n  --x\n",
    "n.ipynb": '{"cells": [{"cell_type": "code", "source": '
    '["%pip install torch==1\\n", "if x:\\n  !ls\\n", "x.cuda(1)"]}]}',
}


def damaged(text, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(text) + 1)
        text = (
            text[:at]
            + rng.choice(["", "", *"{}[]()'\"\\\n,;:=.*$-0 é", text[at:][:9]])
            + text[at + rng.randint(0, 3) :]
        )
    return text


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_are_no_internal_fault(name):
    rng = random.Random(name)
    files = {f"{number}/{name}": damaged(SAMPLES[name], rng) for number in range(150)}
    program = "import torch\ntorch.nn.NLLLoss2d()\ntorch.nn.Conv2d(1, 1, 1, dilation=2)\n"
    # `lint` fails on any fault.
    assert lint(files | {f"{number}/train.py": program for number in range(150)})
