"""onnxruntime beside `nl predict`."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer

import nlcore
from nl_plugins.ensemble.model import EnsembleModel
from nl_plugins.ensemble.rounds import fit_round, with_other_members
from nl_plugins.maths.scaling import fitted_scaling
from nl_plugins.views.onnx_model import write_onnx
from nlcore import Folds, UsageError
from nlcore.api import FittedNetwork, Model
from nlcore.config import built_predictor
from support import blobs, job_for, picture_folder, tiny_text_model


def exported(tmp_path, **flags):
    nlcore.run(out=tmp_path / "run", epochs=1, **flags)
    nlcore.export(tmp_path / "run", out=tmp_path / "m.onnx")
    return onnxruntime.InferenceSession(tmp_path / "m.onnx")


def assert_matches(session, inputs, tmp_path, data):
    predicted = nlcore.predict(tmp_path / "run", data)
    assert session.run(None, inputs)[0] == pytest.approx(predicted.probabilities, abs=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(predicted.classes)


def test_every_member_of_the_panel(tmp_path):
    train = blobs(300, distance=2).train
    inputs = train.inputs.index_put((torch.arange(20), torch.tensor(0)), torch.tensor(-999.0))
    given, members = torch.eye(3)[train.labels], built_predictor("panel").members
    scaling = fitted_scaling(inputs, given)
    folds = Folds(inputs=inputs, features=scaling(inputs), targets=given, fold_of=torch.arange(300) % 5)
    models = with_other_members(fit_round(members, folds, given)[0], members, folds).models
    ensemble = EnsembleModel(
        scaling=scaling,
        members=[*models.values()],
        reads_raw=torch.tensor([members[name].reads_raw for name in models]),
        weights=torch.full((len(models),), 0.3),
        offsets=torch.zeros(4),
        present=torch.tensor([0, 1, 3]),
    )
    model = Model([FittedNetwork(ensemble, (8,))])
    said = " ".join(write_onnx(model, (8,), "abcd", {}, tmp_path / "m.onnx"))
    assert "the features of 300 training samples, as a kernel's landmarks" in said
    assert "the features of 300 training samples, projected to 9 dimensions" in said
    assert "thresholds of boosted trees" in said
    assert "1 extreme value(s)" in said
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for some in (inputs[:1], inputs[10:200] + 0.1 * (inputs[10:200] > -999)):
        assert session.run(None, {"inputs": some.numpy()})[0] == pytest.approx(
            model(some).softmax(1).numpy(), abs=1e-3
        )
    assert b"nl_plugins/ensemble" not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.parametrize("mixed", [False, True])
def test_a_table_goes_in_as_its_columns(mixed, tmp_path):
    train = blobs(60).train
    frame = pd.DataFrame(
        {
            "inputs": train.inputs[:, 0].numpy(),
            "gappy": train.inputs[:, 1].where(train.inputs[:, 2] < 1, torch.nan).numpy(),
        }
    )
    inputs = {"inputs": frame.to_numpy()}
    if mixed:
        frame = frame.assign(plan=np.array(["Free", "PRO ", ""])[train.labels], day="2000-01-03")
        inputs = {name: frame[[name]].to_numpy() for name in frame} | {
            "day": np.tile(np.float32([2, 1, 0, 0]), (60, 1))
        }
    session = exported(tmp_path, data=frame.assign(label=train.labels.numpy()), backbone="linear")
    assert_matches(session, inputs, tmp_path, frame)
    assert (tmp_path / "m.columns.json").exists() == mixed


@pytest.mark.parametrize("frozen", [False, True], ids=["small-cnn", "frozen"])
def test_pictures(frozen, tmp_path):
    root, flags = picture_folder(tmp_path / "in", side=20), {"backbone": "small-cnn"}
    if frozen:
        sizes = {
            "hidden_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "image_size": 16,
            "patch_size": 4,
        }
        transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(tmp_path / "model")
        flags = {"backbone": f"hf:{tmp_path / 'model'}", "freeze": True, "image_size": 24}
    session = exported(tmp_path, data=root, **flags)
    pixels = np.stack([Image.open(path) for path in sorted(root.glob("*/*"))]).transpose(0, 3, 1, 2)
    assert_matches(session, {"inputs": pixels.astype(np.float32) / 255}, tmp_path, root)


def test_a_tokeniser_is_written_beside_a_text_model(tmp_path):
    bodies = [f" {'this is ' * (row % 7)}{['good', 'bad'][row % 2]} film {row}" for row in range(38)]
    bodies += ["", "é" * 3000 + " good"]
    titles = [f" a film {row}\xa0" if row % 5 else "" for row in range(38)] + ["", ""]
    frame = pd.DataFrame({"title": titles, "body": bodies, "label": [0, 1] * 20})
    flags = {"data": frame, "backbone": f"hf:{tiny_text_model(tmp_path / 'model')}", "freeze": True}
    flags |= {"input_column": "title,body", "precision": "fp32", "utilizer": "ce"}
    session = exported(tmp_path, **flags)
    said = session.get_modelmeta().custom_metadata_map["inputs"]
    assert "in this order: title, body" in said
    assert "first 4,096 bytes" in said
    texts = [
        "\n".join(cell.strip() for cell in cells if cell.strip()).encode()[:4096].decode(errors="ignore")
        for cells in zip(frame["title"], frame["body"], strict=True)
    ]
    tokens = Tokenizer.from_file(str(tmp_path / "m.tokenizer.json")).encode_batch(texts)
    inputs = {
        "input_ids": [each.ids for each in tokens],
        "attention_mask": [each.attention_mask for each in tokens],
    }
    assert_matches(session, inputs, tmp_path, frame)
    own = nlcore.load(tmp_path / "run").model.networks[0](job_for(**flags).splits.data.train.inputs).logits
    predicted = nlcore.predict(tmp_path / "run", frame).probabilities
    assert predicted == pytest.approx(own.softmax(1).detach().numpy(), abs=1e-5)
    with pytest.raises(UsageError, match="never overwrites"):
        nlcore.export(tmp_path / "run", out=tmp_path / "m.onnx")
