import numpy as np
import pytest
import torch

import nlcore
from nl_plugins.noise.open_set import OpenSet
from nlcore import Data, Samples, UsageError
from support import blobs, job_for


class Pictures:
    def __len__(self):
        return 20

    def __getitem__(self, row):
        return np.full((6, 6, 3), 255, np.uint8)


def test_that_share_of_inputs_is_replaced_and_counts_as_wrong():
    data = blobs(400)
    job = job_for(data=data, noise="open-set:0.25", utilizer="ce")
    changed = (job.splits.data.train.inputs != data.train.inputs).any(1)
    assert changed.equal(job.splits.truth.right_labels < 0)
    assert (changed.sum(), job.splits.truth.rate) == (100, 0.25)
    assert job.splits.labels.equal(data.train.labels)
    assert job.splits.data.test.inputs.equal(data.test.inputs)


def test_a_run_tells_them_from_the_rest_only_by_chance_agreement():
    record = nlcore.run(data=blobs(600), noise="open-set:0.3", utilizer="ce", epochs=5, lr=0.01).record
    assert record["memorised"] == pytest.approx(1 / 3, abs=0.12)


def test_another_data_set_s_pictures_are_fitted_into_a_stream():
    data = Data(Samples(Pictures(), torch.arange(20) % 2), "ab")
    noise = OpenSet(rate=0.5, source="digits", closed=0.2).corrupt(data)
    pictures = Samples(noise.inputs, noise.labels).read(torch.arange(20))
    assert (pictures < 255).flatten(1).any(1).equal(noise.foreign)
    assert noise.rate == 0.6


def test_a_source_may_be_a_file_and_must_fit(tmp_path):
    np.savez(tmp_path / "other.npz", x=np.full((4, 8), 99.0) + np.eye(4, 8), y=[0, 1, 0, 1])
    noise = OpenSet(source=str(tmp_path / "other.npz")).corrupt(blobs())
    assert (noise.inputs > 90).all(1).equal(noise.foreign)
    for source, words in (("digits", "images of 1 channel"), ("nothing", "neither")):
        with pytest.raises(UsageError, match=words):
            OpenSet(source=source).corrupt(blobs())


def test_a_long_tail_thins_the_clean_classes_before_the_noise():
    job = job_for(data=blobs(900), noise="pairflip:0.3", utilizer="ce", set={"data.imbalance": 100})
    assert job.splits.truth.clean.bincount().tolist() == [300, 30, 3]
    assert len(job.splits.data.test) == 500


def test_human_labels_follow_their_rows_into_a_long_tail(tmp_path):
    data = blobs(90)
    noisy = data.train.labels.roll(1)
    torch.save({"clean_label": data.train.labels.numpy(), "noisy_label": noisy.numpy()}, tmp_path / "h.pt")
    settings = {"data.imbalance": 9, "human.path": tmp_path / "h.pt"}
    splits = job_for(data=data, noise="human", utilizer="ce", set=settings).splits
    assert splits.labels.equal(noisy[[*map(int, splits.data.train.ids)]])
