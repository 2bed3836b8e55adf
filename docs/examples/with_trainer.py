"""transformers' Trainer and a small ViT, on digits with 35% wrong labels: python with_trainer.py [--plain]"""

import sys
import tempfile

import torch
from noisy_digits import clean, inputs, labels, test_clean, test_inputs
from torch.utils.data import StackDataset
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification, set_seed

import nlcore

criterion = torch.nn.CrossEntropyLoss()
if "--plain" not in sys.argv:
    criterion = nlcore.loss("forward", transition=nlcore.estimate_transition(inputs, labels))
monitor = nlcore.LabelMonitor(labels)


class RobustTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **_):
        ids, labels = inputs.pop("ids", None), inputs.pop("labels")
        outputs = model(**inputs)
        if model.training:
            monitor.update(ids, outputs.logits)
        loss = criterion.train(model.training)(outputs.logits, labels)
        return (loss, outputs) if return_outputs else loss


set_seed(0)
sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 4}
model = ViTForImageClassification(
    ViTConfig(image_size=8, patch_size=4, num_channels=1, num_labels=10, **sizes)
)
dataset = StackDataset(pixel_values=inputs.view(-1, 1, 8, 8), labels=labels, ids=torch.arange(len(labels)))
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        remove_unused_columns=False,  # or the Trainer drops the ids
        num_train_epochs=25,
        per_device_train_batch_size=64,
        learning_rate=3e-3,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
    )
    RobustTrainer(model, arguments, train_dataset=dataset).train()

guesses = model.eval()(test_inputs.view(-1, 1, 8, 8)).logits.argmax(1)
flagged, wrong = torch.from_numpy(monitor.audit().flagged), labels != clean
print(f"accuracy {(guesses == test_clean).float().mean():.3f}")
print(f"F1 {2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum()):.3f}")
