"""Planted copies, leaks, blanks and strays."""

import io

import attrs
import numpy as np
import pytest
import torch
from PIL import Image

import nlcore
from nl_plugins.detectors.blanks import Blanks
from nl_plugins.detectors.duplicates import Duplicates
from nl_plugins.detectors.outliers import Outliers
from nlcore import Data, Samples, UsageError
from nlcore.apps.audit.inspecting import findings_of
from nlcore.engine import DataInspection
from nlcore.engine.neighbours import nearest
from support import blobs, rows_of


def found(detector, data):
    return {(each.row, each.kind, each.related) for each in detector.find(DataInspection(data))}


def test_an_audit_lists_each_fault_of_features(tmp_path):
    data = blobs(400, features=32)
    inputs, labels, tested = data.train.inputs.clone(), data.train.labels.clone(), data.test.inputs.clone()
    inputs[10], labels[10] = inputs[1] + 0.01, labels[1]
    inputs[11], labels[11] = inputs[2], (labels[2] + 1) % 3
    inputs[12], inputs[13], tested[4] = 0, 30, inputs[3]
    nlcore.audit(
        Data(Samples(inputs, labels), data.classes, test=Samples(tested, data.test.labels)), out=tmp_path
    )
    rows = rows_of(tmp_path / "findings.csv")
    assert [(row["id"], row["kind"], row["related_id"]) for row in rows] == [
        ("12", "blank", ""),
        ("11", "duplicate", "2"),
        ("10", "duplicate", "1"),
        ("test/4", "leak", "3"),
        ("13", "outlier", ""),
    ]
    assert float(rows[1]["score"]) > 0.5 > float(rows[2]["score"])


def test_resized_copies_and_plain_pictures():
    generator = np.random.default_rng(0)
    pictures = [
        Image.fromarray(each).resize((32, 32))
        for each in generator.integers(256, size=(60, 6, 6, 3), dtype=np.uint8)
    ]
    pictures[5].resize((21, 21)).save(copy := io.BytesIO(), "JPEG", subsampling=0)
    pictures[50], pictures[51] = Image.open(copy).resize((32, 32)), Image.new("RGB", (32, 32), "red")
    pictures[52] = pictures[51]
    data = Data(Samples(np.stack(pictures), np.arange(60) % 2), "ab")
    assert found(Duplicates(), data) == {(50, "duplicate", 5)}
    assert found(Blanks(), data) == {(51, "blank", None), (52, "blank", None)}


def test_empty_and_equal_texts():
    data = Data(Samples(["one", " ", "N/A", "one", "?!", " "], [0, 1] * 3), "ab")
    assert {row for row, *_ in found(Blanks(), data)} == {1, 2, 5}
    assert found(Duplicates(), data) == {(3, "duplicate", 0)}


def test_a_cluster_of_no_class_is_found_though_none_of_it_is_lonely():
    data = blobs(1000, 5, 64, distance=6)
    inputs = data.train.inputs.clone()
    inputs[:20] = (
        blobs(20, 2, 64, distance=0, seed=1).train.inputs + 6 * torch.linalg.svd(inputs, False).Vh[-1]
    )
    rows = {row for row, *_ in found(Outliers(), Data(Samples(inputs, data.train.labels), data.classes))}
    assert len(rows ^ {*range(20)}) <= 3


@pytest.mark.parametrize(
    "inputs",
    [np.random.default_rng(0).random((2000, 2)), np.random.default_rng(0).integers(3, size=(2000, 5))],
    ids=["dense", "discrete"],
)
def test_rows_that_are_alike_by_chance_are_no_copies(inputs):
    assert len(found(Duplicates(), Data(Samples(inputs, torch.arange(2000) % 2), "ab"))) <= 1


def test_the_index_finds_nearly_all_nearest_neighbours_and_repeats():
    points = blobs(5000, 10, 12).train.inputs
    points[:30] = points[0]
    rows, distances = nearest(points, 16)
    exact = torch.cdist(points[30:300], points).topk(2, largest=False)
    assert (rows[30:300, 0] == exact.indices[:, 1]).float().mean() > 0.95
    assert (distances[1:30, 0] == 0).all()
    assert rows.equal(nearest(points, 16)[0])


def test_a_failing_detector_costs_a_warning_and_each_can_be_skipped():
    @attrs.define
    class Failing(nlcore.Detector):
        def find(self, inspection):
            yield nlcore.Finding(10**6, "stray", 1)

    data = blobs(60)
    data.train.inputs[1] = data.train.inputs[0]
    findings, warnings = findings_of({"mine": Failing(), "duplicates": Duplicates()}, DataInspection(data))
    assert (len(findings), warnings[0][:24]) == (1, "The detector mine failed")
    assert not len(nlcore.audit(data, set={"audit.skip": "duplicates", "outliers.fence": 9}).findings["id"])
    with pytest.raises(UsageError, match="Did you mean 'outliers'"):
        nlcore.audit(data, set={"audit.skip": "outlier"})


def test_plain_noise_among_embeddings_is_an_outlier():
    generator, labels = np.random.default_rng(0), np.arange(600) % 10
    points = (generator.normal(size=(600, 12)) + 2 * np.eye(12)[labels]) @ generator.normal(size=(12, 384))
    points[:6] = points.std() * generator.normal(size=(6, 384))
    findings = Outliers().find(DataInspection(Data(Samples(points.astype(np.float32), labels), range(10))))
    assert {*range(6)} <= {each.row for each in findings}
