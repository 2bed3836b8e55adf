"""The model's probabilities are those of the clean class."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import nlcore
from nlcore import Data, Samples, Transition
from nlcore.api import Calibration
from nlcore.engine.calibrating import fit_temperature, floor_for
from support import T0, blobs, close


def test_a_temperature_and_a_floor_by_hand():
    # At temperature 2, odds of 9 become odds of 3. A floor of 0.1 then gives 0.9 x 0.75 + 0.05.
    assert Calibration(2, 0.1)(torch.tensor([[9.0, 1]]).log()).softmax(1).numpy() == close([[0.725, 0.275]])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0.2, 50), st.floats(0, 0.01), st.integers(0, 99))
def test_the_likeliest_class_stays(temperature, floor, seed):
    logits = torch.randn(20, 4, generator=torch.Generator().manual_seed(seed))
    assert Calibration(temperature, floor)(logits).argmax(1).equal(logits.argmax(1))


@pytest.mark.parametrize("too_sharp", [0.3, 5])
@pytest.mark.parametrize("knows_t", [True, False])
def test_noisy_labels_give_back_the_clean_temperature(too_sharp, knows_t):
    torch.manual_seed(0)
    matrix = T0 if knows_t else torch.tensor([[0.8, 0.2], [0.2, 0.8]])
    logits = 3 * torch.randn(30_000, 2)
    labels = torch.multinomial(logits.softmax(1) @ matrix, 1).squeeze(1)
    found = fit_temperature(
        too_sharp * logits, labels, Transition(matrix).column(labels) if knows_t else None
    )
    assert found == pytest.approx(too_sharp, rel=0.12)


def test_only_mistakes_with_a_pattern_need_a_floor():
    matrices = torch.eye(2), torch.tensor([[0.8, 0.2], [0.2, 0.8]]), torch.tensor([[0.98, 0.02], [0, 1]]), T0
    assert [floor_for(each, torch.tensor([0, 1])) for each in matrices] == close([0, 0, 0.3 * 0.01, 0.02])


@pytest.mark.parametrize("flags", [{}, {"estimator": "crossfit", "utilizer": "forward"}, {"utilizer": "ce"}])
def test_a_model_is_as_confident_as_it_is_right(flags, tmp_path):
    whole = blobs(7000, 5, features=24, distance=2.5).train
    data = Data(
        Samples(whole.inputs[:4000], whole.labels[:4000]),
        range(5),
        test=Samples(whole.inputs[4000:], whole.labels[4000:]),
    )
    result = nlcore.run(
        data=data, noise="symmetric:0.3", epochs=4, out=tmp_path, set={"validation.fraction": 0.3}, **flags
    )
    p = nlcore.predict(tmp_path, data.test.inputs).probabilities
    assert p.max(1).mean() == pytest.approx(result.test_accuracy, abs=0.05)
    assert result.record["calibration_error"] < 0.05
    assert np.allclose(result.model(data.test.inputs).softmax(1).detach(), p, atol=1e-5)
