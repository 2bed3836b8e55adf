"""What the release of format version 1 stored for a picture model of the transformers library."""

import shutil

import pytest

import nlcore

pytestmark = pytest.mark.usefixtures("own_files")


@pytest.mark.parametrize("name", ["frozen", "tuned"])
def test_a_run_predicts_without_its_backbone_s_folder(name, assert_as_released):
    shutil.rmtree("hf/dinov2")
    assert_as_released(f"hf {name}", nlcore.predict(f"hf/{name}", "hf/photos").probabilities)


def test_an_interrupted_run_goes_on_to_the_same_end(assert_as_released):
    assert_as_released("hf tuned", nlcore.predict(nlcore.resume("hf/interrupted"), "hf/photos").probabilities)
