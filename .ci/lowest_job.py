"""The job of `.ci/lowest`: stores runs under one set of versions, and checks those that another set stored."""

import argparse
import contextlib
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
import transformers
from lowest_pins import lower_bounds
from packaging.utils import canonicalize_name
from packaging.version import Version
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

import nlcore
from nlcore.engine import Observer
from nlcore.runs import train_new

SAMPLES, SIDE = 240, 16  # enough for the default to fit its boosted trees
CLASSES = np.array(["red", "green"])[np.arange(SAMPLES) % 2]
WORDS = ["[UNK]", "this", "is", "a", "red", "green", "leaf"]
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 12}
RUNS = {
    "table": {"data": "table.csv"},
    "pictures": {"data": "pictures", "backbone": "hf:dinov2", "freeze": True},
    "texts": {"data": "texts.csv", "backbone": "hf:bert", "freeze": True},
    "fine-tuned": {"data": "pictures", "backbone": "hf:vit", "utilizer": "ce", "lr": 0.01},
}
SHARED = {"epochs": 3, "precision": "fp32", "device": "cpu"}


def require_lowest_versions() -> None:
    """Both the metadata and the code that is imported must be those of the lower bounds."""
    bounds = {canonicalize_name(name): version for name, version in lower_bounds().items()}
    for name, bound in bounds.items():
        assert Version(metadata.version(name)) == bound, f"{name} is {metadata.version(name)}, not {bound}"
    checked = set()
    for module, packages in metadata.packages_distributions().items():
        names = bounds.keys() & set(map(canonicalize_name, packages))
        if names and module.isidentifier() and not module.startswith("_"):
            file = import_module(module).__file__
            if file:  # a namespace package has none
                home = str(metadata.distribution(min(names)).locate_file(module))
                assert file.startswith(home), f"{module} is imported from {file}, not from {home}"
                checked |= names
    assert checked == bounds.keys(), f"No module was found of {bounds.keys() - checked}"


def write_inputs() -> None:
    generator, red = np.random.default_rng(0), CLASSES == "red"
    table = {
        "weight": np.round(generator.normal(size=SAMPLES) + 3 * red, 2),
        "count": np.where(np.arange(SAMPLES) % 7, generator.integers(0, 9, SAMPLES), np.nan),
        "season": np.where(red ^ (generator.random(SAMPLES) < 0.2), "autumn", "spring"),
        "label": CLASSES,
    }
    pd.DataFrame(table).to_csv("table.csv", index=False)
    texts = [f"this is a {name} leaf{' a' * (row % 4)} {row}" for row, name in enumerate(CLASSES)]
    pd.DataFrame({"text": texts, "label": CLASSES}).to_csv("texts.csv", index=False)
    for row, name in enumerate(CLASSES):
        Path("pictures", name).mkdir(parents=True, exist_ok=True)
        pixels = np.roll([200, 50, 50], row % 2) + generator.integers(-50, 50, (SIDE, SIDE, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(f"pictures/{name}/{row}.png")


def write_backbones() -> None:
    """Version 5 of transformers renames DINOv2's tensors and splits its SwiGLU's, and also reorders ViT's."""
    torch.manual_seed(0)
    vision = {**SIZES, "image_size": SIDE, "patch_size": 4, "initializer_range": 0.3}
    dinov2 = transformers.Dinov2Model(transformers.Dinov2Config(**vision, use_swiglu_ffn=True))
    for name, model in {
        "dinov2": dinov2,
        "vit": transformers.ViTModel(transformers.ViTConfig(**vision)),
    }.items():
        model.save_pretrained(name)
        transformers.ViTImageProcessor(size={"height": SIDE, "width": SIDE}).save_pretrained(name)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **SIZES)).save_pretrained("bert")
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained("bert")


def onnx_inputs(
    file: Path, data: str, ids: list[str], wanted: list[onnxruntime.NodeArg]
) -> dict[str, np.ndarray]:
    if data == "pictures":
        pixels = np.stack([np.asarray(Image.open(Path(data, name))) for name in ids])
        return {wanted[0].name: pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255}
    frame = pd.read_csv(data)
    if data == "texts.csv":
        encoded = Tokenizer.from_file(str(file.with_suffix(".tokenizer.json"))).encode_batch(
            list(frame["text"])
        )
        return {
            "input_ids": np.array([each.ids for each in encoded]),
            "attention_mask": np.array([each.attention_mask for each in encoded]),
        }
    types = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(double)": np.float64}
    return {each.name: frame[[each.name]].to_numpy(types[each.type]) for each in wanted}


def check_onnx(file: Path, data: str, prediction: nlcore.Prediction) -> None:
    session = onnxruntime.InferenceSession(str(file))
    inputs = onnx_inputs(file, data, list(prediction.ids), session.get_inputs())
    np.testing.assert_allclose(
        session.run(None, inputs)[0], prediction.probabilities, atol=1e-4, err_msg=str(file)
    )


class _StopsInTheSecondEpoch(Observer):
    def advanced(self, done: float) -> None:
        if done > 1:
            raise KeyboardInterrupt


def train(folder: Path) -> None:
    for name, flags in RUNS.items():
        nlcore.run(**flags, **SHARED, out=folder / name)
        prediction = nlcore.predict(folder / name, flags["data"])
        assert np.ptp(prediction.probabilities[:, 0]) > 0.01, f"{name} gives one answer for all samples"
        np.save(folder / f"{name}.npy", prediction.probabilities)
        if name != "fine-tuned":
            nlcore.export(folder / name, out=folder / f"{name}.onnx")
            check_onnx(folder / f"{name}.onnx", flags["data"], prediction)
    with contextlib.suppress(KeyboardInterrupt):
        train_new({**RUNS["fine-tuned"], **SHARED, "out": folder / "interrupted"}, _StopsInTheSecondEpoch())


def check(folder: Path) -> None:
    for name, flags in RUNS.items():
        prediction = nlcore.predict(folder / name, flags["data"])
        np.testing.assert_allclose(
            prediction.probabilities, np.load(folder / f"{name}.npy"), atol=1e-4, err_msg=name
        )
        if name != "fine-tuned":
            check_onnx(folder / f"{name}.onnx", flags["data"], prediction)
    assert (folder / "interrupted/checkpoint.safetensors").exists()
    resumed = nlcore.predict(nlcore.resume(folder / "interrupted", device="cpu"), "pictures")
    np.testing.assert_allclose(resumed.probabilities, np.load(folder / "fine-tuned.npy"), atol=1e-3)


def check_command(run: Path) -> None:
    command = [sys.executable, "-m", "nl_cli"]
    bare = subprocess.run(command, capture_output=True, text=True)
    assert "predict" in bare.stdout, bare
    assert not bare.stderr, bare.stderr
    printed = subprocess.check_output([*command, "predict", str(run), "table.csv"], text=True)
    assert len(printed.splitlines()) == 1 + SAMPLES, printed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true", help="Fail unless the lowest versions are imported.")
    parser.add_argument("--open", type=Path, help="A folder of runs to check.")
    parser.add_argument("--train", type=Path, help="A folder for new runs.")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    if arguments.lowest:
        require_lowest_versions()
    if arguments.open:
        check(arguments.open)
        check_command(arguments.open / "table")
    else:
        write_inputs()
        write_backbones()
    if arguments.train:
        train(arguments.train)


if __name__ == "__main__":
    main()
