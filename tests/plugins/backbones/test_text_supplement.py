"""N-grams and other columns beside a frozen text encoder, and the choice of that encoder."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from tokenizers import Tokenizer

import nlcore
from nlcore import UsageError
from nlcore.api import discover
from support import job_for, tiny_text_model

ROWS = np.arange(120)


@pytest.fixture
def default_encoder(tmp_path, monkeypatch):
    """Puts a folder in a role of `nl_defaults`."""
    registry, roles = type(discover()), {}
    usual = registry.default
    monkeypatch.setattr(registry, "default", lambda self, role: roles.get(role) or usual(self, role))

    def put(role, exists=True):
        folder = tmp_path / role.replace(" ", "-")
        folder.mkdir()
        roles[role] = f"hf:{tiny_text_model(folder) if exists else folder}"
        return roles[role]

    return put


def reviews():
    """The text tells good from bad, and the plan tells which of the bad are lost."""
    words = np.random.default_rng(0).choice(["this", "is", "a", "film"], (120, 5))
    texts = [f"{' '.join(words[row])} {['good', 'bad'][row % 2]}" for row in ROWS]
    plans = np.array(["free", "free", "pro", "pro"])[ROWS % 4]
    labels = np.array(["kept", "upset", "kept", "lost"])[ROWS % 4]
    return pd.DataFrame({"text": texts, "plan": plans, "amount": ROWS % 7 + 0.5, "label": labels})


def test_text_and_columns_both_count_in_predict_and_in_the_export(default_encoder, tmp_path):
    encoder, frame = default_encoder("backbone for text"), reviews()
    result = nlcore.run(data=frame, epochs=1, precision="fp32", out=tmp_path / "run")
    assert result.record["backbone"] == encoder
    predicted = nlcore.predict(tmp_path / "run", frame[["amount", "plan", "text"]])
    assert [*predicted.labels] == frame["label"].tolist()
    nlcore.export(tmp_path / "run", out=tmp_path / "m.onnx")
    tokens = Tokenizer.from_file(str(tmp_path / "m.tokenizer.json")).encode_batch(frame["text"].tolist())
    inputs = {
        "input_ids": [each.ids for each in tokens],
        "attention_mask": [each.attention_mask for each in tokens],
        "plan": frame[["plan"]].to_numpy(object),
        "amount": frame[["amount"]].to_numpy(np.float32),
    }
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)[0]
    assert exported == pytest.approx(predicted.probabilities, abs=1e-4)
    with pytest.raises(UsageError, match="texts beside a table's other columns"):
        nlcore.predict(result, ["this is good"])


def test_without_the_encoder_text_counts_by_its_words(default_encoder):
    default_encoder("backbone for text", exists=False)
    job = job_for(data=reviews())
    assert job.splits.data.train.kind.name == "features"
    assert any("Text counts by its words" in note for note in job.splits.data.notes)


def test_pairs_of_tokens_tell_what_a_bag_of_them_cannot(default_encoder):
    default_encoder("backbone for text")
    texts = [f"{'a ' * (row % 3)}{['good film bad', 'bad film good'][row % 2]}" for row in ROWS]
    data = nlcore.Data(nlcore.Samples(texts, ROWS % 2), range(2))
    plain, whole = (
        job_for(data=data, set={"hf.ngrams": count}).splits.data.train.inputs for count in (0, 128)
    )
    assert plain.shape[1] == 8 < whole.shape[1]
    assert np.linalg.lstsq(whole[:, 8:], ROWS % 2 - 0.5)[0] @ whole[:, 8:].numpy().T == pytest.approx(
        ROWS % 2 - 0.5, abs=0.1
    )


@pytest.mark.parametrize(("text", "is_english"), [("this is a good film", True), ("อาหาร อร่อย", False)])
def test_the_default_encoder_is_one_that_reads_the_language(text, is_english, default_encoder):
    english, other = default_encoder("backbone for text"), default_encoder("backbone for other languages")
    job = job_for(data=nlcore.Data(nlcore.Samples([f"{text} {row}" for row in ROWS], ROWS % 2), range(2)))
    assert job.config.label("backbone") == (english if is_english else other)
    assert any("cannot read" in note for note in job.splits.data.notes) != is_english
