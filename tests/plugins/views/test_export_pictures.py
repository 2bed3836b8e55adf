"""An exported model of pictures, fed by Pillow alone as its metadata says, beside `nl predict` and the run."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from PIL import ExifTags, Image, ImageOps

import nlcore
from nl_plugins.data.decoding import decode
from nl_plugins.data.images import stored_framing
from nl_plugins.views.onnx_pictures import picture_notes, picture_settings
from support import job_for


def by_the_notes(path, settings):
    image = Image.open(path)
    image.draft(None, (settings["jpeg_draft_side"],) * 2)
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        levels = settings["float_levels" if image.mode == "F" else "integer_levels"]
        image = Image.fromarray(np.interp(image, levels, (0, 255)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(
            Image.new("RGBA", image.size, settings["background"]), image.convert("RGBA")
        )
    image = image.convert(settings["mode"])
    width, height, box = settings["width"], settings["height"], None
    if settings["fit"] == "centre crop":
        w, h = image.size
        scale = max(width / w, height / h)
        across, down = int(scale * w + 1e-6), int(scale * h + 1e-6)
        x, y = (across - width) // 2, (down - height) // 2
        box = (x * w / across, y * h / down, (x + width) * w / across, (y + height) * h / down)
    image = image.resize((width, height), Image.Resampling[settings["resample"]], box)
    return np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32) / settings["divide_by"]


@pytest.fixture(scope="module")
def odd_pictures(tmp_path_factory):
    """Every EXIF orientation, transparency and 12 bits, in shapes from 8:3 to 3:8."""
    root, random = tmp_path_factory.mktemp("odd"), np.random.default_rng(0)
    for number in range(24):
        (folder := root / "ab"[number % 2]).mkdir(exist_ok=True)
        size = [(1067, 400), (101, 269), (130, 97)][number % 3]
        colours = Image.fromarray(random.integers(256, size=(9, 9, 4), dtype=np.uint8)).resize(size)
        if number < 16:
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = 1 + number % 8
            colours.convert("RGB").save(folder / f"{number}.{'jpg' if number < 12 else 'tif'}", exif=exif)
        elif number < 20:
            colours.save(folder / f"{number}.png", compress_level=0)
        else:
            Image.fromarray(16 * np.asarray(colours.convert("L"), np.uint16)).save(folder / f"{number}.tif")
    return root


@pytest.mark.parametrize("shape", [(3, 31, 50), (1, 40, 17)])
@pytest.mark.parametrize("levels", [None, [0, 4095]])
@pytest.mark.parametrize("framing", [None, {"crop": 0.9, "stretch": False, "interpolation": "bilinear"}])
def test_the_settings_give_the_very_pixels_that_nl_reads(odd_pictures, shape, levels, framing):
    reading = {name: value for name, value in (("levels", levels), ("framing", framing)) if value}
    settings = json.loads(json.dumps(picture_settings(shape, reading)))
    for path in odd_pictures.glob("*/*"):
        ours = decode(path, (*shape[1:], shape[0]), levels, stored_framing(reading))
        np.testing.assert_array_equal((by_the_notes(path, settings) * 255).round(), ours.transpose(2, 0, 1))
    said = " ".join(picture_notes(settings))
    assert ("keep its centre" if framing else "Stretch it") in said
    assert f"resize(({shape[2]}, {shape[1]}), Image.Resampling.{'BILINEAR' if framing else 'BICUBIC'}" in said
    assert f"map 0 to {4095 if levels else 65535} onto" in said


def test_the_run_predict_and_the_export_agree(odd_pictures, tmp_path):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 80,
        "patch_size": 16,
    }
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(tmp_path / "model")
    processor = transformers.BitImageProcessor(
        size={"shortest_edge": 91}, crop_size={"height": 80, "width": 80}
    )
    processor.save_pretrained(tmp_path / "model")
    flags = {
        "data": odd_pictures,
        "backbone": f"hf:{tmp_path / 'model'}",
        "freeze": True,
        "precision": "bf16",
    }
    flags |= {"utilizer": "ce", "epochs": 5}
    result = nlcore.run(**flags, out=tmp_path / "run")
    predicted = nlcore.predict(tmp_path / "run", odd_pictures)

    trained = job_for(**flags | {"precision": "fp32"}).splits.data.train
    own = result.model.networks[0](trained.inputs).logits.softmax(1).detach().numpy()
    rows = [predicted.ids.index(name) for name in trained.ids]
    np.testing.assert_allclose(predicted.probabilities[rows], own, atol=1e-5)

    nlcore.export(tmp_path / "run", out=tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    settings = json.loads(session.get_modelmeta().custom_metadata_map["pictures"])
    assert (settings["fit"], settings["width"], settings["integer_levels"]) == ("centre crop", 91, [0, 4095])
    pixels = np.stack([by_the_notes(odd_pictures / name, settings) for name in predicted.ids])
    np.testing.assert_allclose(session.run(None, {"inputs": pixels})[0], predicted.probabilities, atol=1e-4)
    assert predicted.probabilities.std(0).min() > 0.01
