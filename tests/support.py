"""Fixtures that tests of several folders share."""

import csv
import os
from pathlib import Path
from unittest import mock

import attrs
import numpy as np
import pytest
import torch
from PIL import Image

from nl_plugins.backbones.mlp import Mlp
from nlcore import Batch, Data, Predictor, Samples
from nlcore.config import choose, choose_plugin
from nlcore.config.request import Request
from nlcore.engine.hardware import Hardware
from nlcore.engine.observer import Observer, Silent
from nlcore.engine.predicting import predict_out_of_fold, task_of_features
from nlcore.engine.recorder import Recorder
from nlcore.runs import assemble, train_new

# Asymmetric, so that a transposed product shows: P0 @ T0 = (0.675, 0.325), but P0 @ T0.T = (0.65, 0.40).
T0 = torch.tensor([[0.8, 0.2], [0.3, 0.7]])
P0 = torch.tensor([0.75, 0.25])


def close(expected, tolerance=1e-4):
    """Compares a number or a tensor with values that were derived by hand."""
    return pytest.approx(torch.as_tensor(expected).double().numpy(), abs=tolerance)


def logits_of(*probabilities):
    return torch.stack([torch.as_tensor(p) for p in probabilities]).log().requires_grad_()


def batch_of(*labels, progress=0.0):
    return Batch(torch.zeros(len(labels), 1), torch.tensor(labels), torch.arange(len(labels)), progress)


def blobs(count=300, classes=3, features=8, *, sizes=None, distance=4.0, seed=0):
    """Well-separated Gaussian classes with clean labels, and a balanced test set."""
    generator = torch.Generator().manual_seed(seed)
    classes = len(sizes) if sizes else classes
    centres = distance * torch.nn.functional.normalize(torch.randn(classes, features, generator=generator))
    if classes <= features:
        centres = distance * torch.linalg.qr(centres.T).Q.T

    def samples(labels):
        labels = labels[torch.randperm(len(labels), generator=generator)]
        return Samples(centres[labels] + torch.randn(len(labels), features, generator=generator), labels)

    labels = torch.repeat_interleave(torch.tensor(sizes)) if sizes else torch.arange(count) % classes
    return Data(samples(labels), range(classes), test=samples(torch.arange(max(500, classes)) % classes))


def real_data(variable, *parts):
    """A path under the folder that an environment variable names; skips the test if it is not there."""
    path = Path(os.environ.get(variable, "/nonexistent"), *parts)
    if not path.exists():
        pytest.skip(f"needs real data: set {variable} (see docs/architecture.md)")
    return path


def job_for(**arguments):
    """A run that is set up and has not trained."""
    return assemble(choose(Request.of(arguments)), Hardware(), Silent())


def predicted_by(predictor, inputs, labels, classes, copies=None, seed=0, **settings):
    """A predictor's `OutOfFold` on bare tensors."""
    plugin = choose_plugin(Request.of({"predictor": predictor, "set": settings}), Predictor).plugin
    task = task_of_features(inputs, labels, classes, torch.arange(len(labels)) if copies is None else copies)
    return predict_out_of_fold(plugin, task, seed).out_of_fold


def same_weights(first, second):
    ours, theirs = first.model.state_dict(), second.model.state_dict()
    return ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)


class Interrupt(Observer):
    """Stops a run as Ctrl-C would, during the step that follows that many whole epochs."""

    def __init__(self, epochs):
        self.left = epochs

    def epoch_ended(self, metrics):
        self.left -= 1

    def advanced(self, done):
        if self.left <= 0:
            raise KeyboardInterrupt


def interrupted(epochs_done, **arguments):
    with (
        mock.patch.object(Recorder, "checkpoint_is_due", return_value=True),
        pytest.raises(KeyboardInterrupt),
    ):
        train_new(arguments, Interrupt(epochs_done))
    return arguments["out"]


def picture_folder(root, classes=("red", "blue"), each=12, side=8):
    """Class folders of noisy pictures, each class in a colour of its own."""
    generator = np.random.default_rng(0)
    for index, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        colour = np.roll([200, 30, 30], index)
        for number in range(each):
            pixels = colour + generator.integers(-30, 30, (side, side, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(root / name / f"{number}.png")
    return root


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


WORDS = ["[UNK]", "good", "bad", "film", "this", "is", "a"]


def tiny_text_model(folder):
    """BERT with random weights, which knows `WORDS` and reads ten of them."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=len(WORDS), max_position_embeddings=10, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    return folder


@attrs.define
class PretrainedMlp(Mlp):
    """For a strategy that needs weights."""

    def load_weights(self, module):
        generator = torch.Generator().manual_seed(0)
        for parameter in module.parameters():
            torch.nn.init.normal_(parameter, std=0.1, generator=generator)
