"""A Lightning module on digits with 35% wrong labels: python with_lightning.py [--plain] [--processes 2]"""

import argparse

import lightning
import torch
from noisy_digits import clean, inputs, labels, test_clean, test_inputs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import nlcore

parser = argparse.ArgumentParser()
parser.add_argument("--plain", action="store_true", help="train on cross-entropy")
parser.add_argument("--processes", type=int, default=1)
flags = parser.parse_args()


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10))
        self.criterion = nn.CrossEntropyLoss()
        if not flags.plain:
            self.criterion = nlcore.loss("forward", transition=nlcore.estimate_transition(inputs, labels))
        self.monitor = nlcore.LabelMonitor(labels)

    def training_step(self, batch, index):
        inputs, labels, ids = batch
        logits = self.network(inputs)
        self.monitor.update(ids, logits)
        return self.criterion(logits, labels)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=3e-3)


lightning.seed_everything(0)
model, ids = Classifier(), torch.arange(len(labels))
trainer = lightning.Trainer(max_epochs=25, accelerator="cpu", devices=flags.processes, barebones=True)
trainer.fit(
    model, DataLoader(TensorDataset(inputs, labels, ids), batch_size=64 // flags.processes, shuffle=True)
)

if trainer.is_global_zero:
    flagged, wrong = torch.from_numpy(model.monitor.audit().flagged), labels != clean
    print(f"accuracy {(model.network(test_inputs).argmax(1) == test_clean).float().mean():.3f}")
    print(f"F1 {2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum()):.3f}")
