import hashlib
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch

import nlcore
from nl_plugins.data.pickles import load_arrays
from nl_plugins.noise.human import Human
from nlcore import Data, Samples, UsageError
from support import real_data

CLEAN = np.arange(50_000) % 10
KEYS = ("clean_label", "aggre_label", "random_label1", "random_label2", "random_label3", "worse_label")


def data_of(labels=CLEAN, **facts):
    return Data(Samples(torch.zeros(len(labels), 1), labels), range(int(max(labels)) + 1), **facts)


def write(path):
    torch.save({key: (CLEAN + shift) % 10 for shift, key in enumerate(KEYS)}, path)
    return path


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("labels") / "CIFAR-10_human.pt")


@pytest.mark.parametrize(
    ("name", "shift"),
    [
        (None, 1),
        ("aggregate", 1),
        ("random1", 2),
        ("random2", 3),
        ("random3", 4),
        ("worst", 5),
        ("worse_label", 5),
    ],
)
def test_each_name_gives_its_set(file, name, shift):
    noise = Human(labels=name, path=file).corrupt(data_of())
    assert np.array_equal(noise.labels, (CLEAN + shift) % 10)
    assert (noise.rate, noise.truth) == (None, None)


def test_the_file_is_found_in_a_given_folder_or_beside_the_data(file):
    assert Human(path=file.parent).corrupt(data_of()).labels[0] == 1
    assert Human().corrupt(data_of(folder=file.parent)).labels[0] == 1


def test_it_is_downloaded_once(monkeypatch):
    asked = []

    def fetch(url, folder, name, md5):
        asked.append(url)
        write(Path(folder, name))

    monkeypatch.setattr("torchvision.datasets.utils.download_url", fetch)
    assert Human().corrupt(data_of()).labels.equal(Human().corrupt(data_of()).labels)
    assert asked == ["https://github.com/UCSC-REAL/cifar-10-100n/raw/main/data/CIFAR-10_human.pt"]


def test_mistakes_are_named(file, tmp_path):
    (tmp_path / "page.pt").write_text("<html>")
    torch.save({"clean_label": Path()}, tmp_path / "object.pt")
    for model, data, message in [
        (Human(), data_of(), r"Cannot download.*human\.path"),
        (Human(), data_of(CLEAN[:100]), "only for the 50,000"),
        (Human(path=file), data_of(CLEAN[::-1].copy()), "same order"),
        (Human(path=file, labels="noisy_label"), data_of(), "no set 'noisy_label'.*human:worst"),
        (Human(path=tmp_path), data_of(), "no CIFAR-10_human.pt in"),
        (Human(path=tmp_path / "gone.pt"), data_of(), "There is no file"),
        (Human(path=tmp_path / "page.pt"), data_of(), "Cannot read"),
        (Human(path=tmp_path / "object.pt"), data_of(), "only NumPy arrays"),
    ]:
        with pytest.raises(UsageError, match=message):
            model.corrupt(data)
    with pytest.raises(UsageError, match=r"'0\.4'.*worst"):
        nlcore.run(data=data_of(), noise="human:0.4", set={"human.path": file})


@pytest.mark.parametrize(
    ("classes", "name", "percent"),
    [
        (10, "aggregate", 9.010),
        (10, "random1", 17.234),
        (10, "random2", 18.122),
        (10, "random3", 17.640),
        (10, "worst", 40.208),
        (100, None, 40.200),
    ],
)
def test_the_real_files_pass_the_checksum_and_have_the_published_rates(monkeypatch, classes, name, percent):
    path = real_data("NL_TEST_DATA", "cifar-n-labels", f"CIFAR-{classes}_human.pt")

    def fetch(url, folder, name, md5):
        assert hashlib.md5(path.read_bytes()).hexdigest() == md5
        Path(folder, name).symlink_to(path.absolute())

    monkeypatch.setattr("torchvision.datasets.utils.download_url", fetch)
    with ZipFile(path) as archive, archive.open(archive.namelist()[0]) as file:
        data = data_of(load_arrays(file)["clean_label"])
    wrong = Human(labels=name).corrupt(data).labels != data.train.labels
    assert 100 * wrong.double().mean() == pytest.approx(percent)
