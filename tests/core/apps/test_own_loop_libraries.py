"""The manual's examples against Lightning and transformers themselves, and the loss under DDP."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import distributed, nn

import nlcore
from nlcore.testing import planted

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[3] / "docs/examples"


def figures(folder, script, *flags):
    printed = subprocess.check_output([sys.executable, EXAMPLES / script, *flags], cwd=folder, text=True)
    return {
        name: float(value) for name, value in re.findall(r"^(accuracy|F1) ([\d.]+)$", printed, re.MULTILINE)
    }


@pytest.mark.parametrize(
    ("script", "flags"), [("with_lightning.py", ["--processes", "2"]), ("with_trainer.py", [])]
)
def test_an_example_beats_its_plain_version(tmp_path, script, flags):
    if "lightning" in script:
        pytest.importorskip("lightning")
    robust, plain = figures(tmp_path, script, *flags), figures(tmp_path, script, "--plain")
    assert robust["accuracy"] > plain["accuracy"] + 0.05
    assert robust["F1"] > 0.85


class Trained(nn.Module):
    def __init__(self, name, samples):
        super().__init__()
        torch.manual_seed(0)
        self.network, self.monitor = nn.Linear(8, 3), nlcore.LabelMonitor(samples.labels)
        self.criterion = nlcore.loss(name, labels=samples.labels, epochs=6, batch_size=planted.FEW)

    def forward(self, samples, ids):
        self.monitor.update(ids, logits := self.network(samples.inputs[ids]))
        return self.criterion(logits, samples.labels[ids], ids)


def train_all(rank, processes, folder):
    """The processes get batches of unequal size."""
    if processes > 1:
        distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=processes)
    samples, states = planted.blobs(planted.FEW).train, {}
    for name in ("elr", "sop", "dmi", "volminnet"):
        model = Trained(name, samples)
        wrapped = nn.parallel.DistributedDataParallel(model) if processes > 1 else model
        optimiser = torch.optim.SGD(model.parameters(), 0.05)
        for _ in range(6):
            optimiser.zero_grad()
            wrapped(samples, torch.arange(planted.FEW)[rank::processes]).backward()
            optimiser.step()
        states |= {
            f"{name}.{key}": each for key, each in model.state_dict().items() if each.is_floating_point()
        }
    torch.save(states, f"{folder}/{rank}-of-{processes}.pt")


def test_two_processes_learn_what_one_does(tmp_path):
    train_all(0, 1, tmp_path)
    script = f"import runpy, sys; sys.path += {sys.path}; "
    script += f"runpy.run_path({__file__!r})['train_all'](int(sys.argv[1]), 2, sys.argv[2])"
    processes = [subprocess.Popen([sys.executable, "-c", script, str(rank), tmp_path]) for rank in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    alone = torch.load(tmp_path / "0-of-1.pt")
    for rank in range(2):
        for key, tensor in torch.load(tmp_path / f"{rank}-of-2.pt").items():
            assert tensor.allclose(alone[key], rtol=1e-5, atol=1e-4), key
