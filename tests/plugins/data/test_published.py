import gzip
import hashlib
import pickle
import socket
import struct
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from torchvision import datasets
from torchvision.datasets.utils import download_url

from nl_plugins.data import download
from nl_plugins.data.cifar import Cifar10, Cifar100
from nl_plugins.data.mnist import FashionMnist, Mnist
from nl_plugins.data.svhn import Svhn
from nlcore import UsageError
from support import real_data

CIFAR10_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def pixels(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def write_mnist(folder, suffix="", labels=range(10)):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix in ("train", "t10k"):
        for name, array in (("images-idx3", pixels(10, 28, 28)), ("labels-idx1", np.array(labels, np.uint8))):
            content = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
            (folder / f"{prefix}-{name}-ubyte{suffix}").write_bytes(
                gzip.compress(content) if suffix else content
            )


def write_pickles(folder, contents):
    folder.mkdir(parents=True)
    for name, content in contents.items():
        (folder / name).write_bytes(pickle.dumps(content, protocol=2))
    return folder


def write_cifar10(parent):
    names = ["test_batch", *(f"data_batch_{number}" for number in range(1, 6))]
    batches = {name: {"data": pixels(2, 3072) // (1 + i), "labels": [i, 9]} for i, name in enumerate(names)}
    meta = {"batches.meta": {"label_names": CIFAR10_CLASSES}}
    return write_pickles(parent / "cifar-10-batches-py", batches | meta)


@pytest.fixture
def unchecked(monkeypatch):
    """Lets torchvision read the small files written here, so that it can be the reference."""
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *arguments: True)
    monkeypatch.setattr("torchvision.datasets.svhn.check_integrity", lambda *arguments: True)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("inside", ["", "MNIST/raw"])
def test_mnist_is_read_where_it_lies(tmp_path, suffix, inside):
    write_mnist(tmp_path / inside, suffix)
    before = set(tmp_path.rglob("*"))
    data = Mnist(data_dir=tmp_path).load()
    assert np.array_equal(data.train.inputs[..., 0], pixels(10, 28, 28))
    assert data.test.labels.tolist() == list(range(10))
    assert set(tmp_path.rglob("*")) == before


def test_fashion_mnist_has_the_official_names(tmp_path):
    write_mnist(tmp_path)
    data = FashionMnist(data_dir=tmp_path).load()
    assert list(data.classes) == datasets.FashionMNIST.classes
    assert data.confusions == {0: 6, 2: 4, 5: 7}


def test_fashion_mnist_is_not_taken_for_mnist(tmp_path):
    write_mnist(tmp_path, labels=[9, 0, 0, 3, 0, 2, 7, 2, 5, 5])
    with pytest.raises(UsageError, match="those of FashionMNIST, not MNIST"):
        Mnist(data_dir=tmp_path).load()


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_cut_file_is_named(tmp_path, suffix, kept):
    write_mnist(tmp_path, suffix)
    path = tmp_path / f"t10k-images-idx3-ubyte{suffix}"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UsageError, match=r"t10k-images.*Delete it"):
        Mnist(data_dir=tmp_path).load()


def test_the_real_fashion_mnist():
    data = FashionMnist(data_dir=real_data("NL_TEST_FASHION_MNIST")).load()
    assert data.train.labels.bincount().tolist() == [6000] * 10
    assert (len(data.test), data.test.shape) == (10_000, (1, 28, 28))


@pytest.mark.usefixtures("unchecked")
@pytest.mark.parametrize("place", ["", "cifar-10-batches-py", "packed", "packed/cifar-10-python.tar.gz"])
def test_cifar10_agrees_with_torchvision(tmp_path, place):
    folder = write_cifar10(tmp_path)
    (tmp_path / "packed").mkdir()
    with tarfile.open(tmp_path / "packed/cifar-10-python.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    data = Cifar10(data_dir=tmp_path / place).load()
    for samples, train in ((data.train, True), (data.test, False)):
        reference = datasets.CIFAR10(tmp_path, train=train)
        assert np.array_equal(samples.inputs, reference.data)
        assert samples.labels.tolist() == reference.targets
    assert data.confusions == {9: 1, 2: 0, 4: 7, 3: 5, 5: 3}


def test_a_batch_as_python_2_wrote_it(tmp_path):
    content = pixels(1, 3072).tobytes()
    (write_cifar10(tmp_path) / "test_batch").write_bytes(
        b"\x80\x02}(U\x06labels]K\x03aU\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n"
        b"K\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x0c\x00\x00" + content + b"tbu."
    )
    test = Cifar10(data_dir=tmp_path).load().test
    assert test.inputs.permute(0, 3, 1, 2).numpy().tobytes() == content


def test_a_batch_cannot_run_code(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    (write_cifar10(tmp_path) / "test_batch").write_bytes(pickle.dumps(Toucher()))
    with pytest.raises(UsageError, match="only NumPy arrays"):
        Cifar10(data_dir=tmp_path).load()
    assert not (tmp_path / "touched").exists()


def test_a_missing_batch_is_named(tmp_path):
    (write_cifar10(tmp_path) / "data_batch_3").unlink()
    with pytest.raises(UsageError, match="lacks data_batch_3"):
        Cifar10(data_dir=tmp_path).load()


@pytest.mark.usefixtures("unchecked")
def test_cifar100_reads_its_superclasses_from_the_coarse_labels(tmp_path):
    batch = {"data": pixels(4, 3072), "fine_labels": [2, 0, 3, 1], "coarse_labels": [1, 1, 0, 0]}
    meta = {"fine_label_names": ["apple", "bear", "pear", "wolf"]}
    write_pickles(tmp_path / "cifar-100-python", {"train": batch, "test": batch, "meta": meta})
    data, reference = Cifar100(data_dir=tmp_path).load(), datasets.CIFAR100(tmp_path)
    assert np.array_equal(data.train.inputs, reference.data)
    assert (data.train.labels.tolist(), list(data.classes)) == (reference.targets, reference.classes)
    assert data.superclasses == [1, 0, 1, 0]


@pytest.mark.usefixtures("unchecked")
def test_svhn_agrees_with_torchvision(tmp_path):
    for split in ("train", "test"):
        savemat(tmp_path / f"{split}_32x32.mat", {"X": pixels(32, 32, 3, 4), "y": [[10], [1], [9], [10]]})
    data, reference = Svhn(data_dir=tmp_path).load(), datasets.SVHN(tmp_path)
    assert np.array_equal(data.train.inputs.permute(0, 3, 1, 2), reference.data)
    assert data.train.labels.tolist() == reference.labels.tolist() == [0, 1, 9, 0]
    assert data.confusions == {2: 7, 3: 8, 5: 6, 6: 5}


@pytest.mark.parametrize("source", [Mnist, FashionMnist, Svhn, Cifar10, Cifar100])
def test_no_network_gives_one_message_and_leaves_no_file(source, tmp_path, capfd):
    with pytest.raises(UsageError, match=r"Cannot download http.*unreachable.*--data-dir"):
        source().load()
    assert capfd.readouterr() == ("", "")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="cannot be downloaded to"):
        Svhn(data_dir=tmp_path / "file").load()


@pytest.fixture
def local_downloads(monkeypatch):
    monkeypatch.setattr("torchvision.datasets.utils.download_url", download_url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def mirror(tmp_path, monkeypatch, local_downloads):
    folder = tmp_path / "mirror"
    write_mnist(folder, ".gz")
    checksums = [(path.name, hashlib.md5(path.read_bytes()).hexdigest()) for path in folder.iterdir()]
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(datasets.MNIST, "mirrors", [address, f"{address}second/"])
        monkeypatch.setattr(datasets.MNIST, "resources", checksums)
        yield folder
        server.shutdown()


def test_a_download_is_made_once_from_a_mirror_that_has_it(mirror, tmp_path):
    (mirror / "second").mkdir()
    files = [path.rename(mirror / "second" / path.name) for path in sorted(mirror.glob("*.gz"))]
    assert Mnist().load().folder == tmp_path / "cache/nl"
    for path in files:
        path.unlink()
    assert len(Mnist().load().train) == 10


def test_a_download_with_the_wrong_checksum_is_not_kept(mirror, tmp_path):
    (mirror / "train-images-idx3-ubyte.gz").write_bytes(b"<html>Sign in to this network</html>")
    with pytest.raises(UsageError, match="corrupted"):
        Mnist().load()
    assert not list((tmp_path / "cache/nl/MNIST/raw").iterdir())


@pytest.mark.usefixtures("local_downloads")
def test_a_silent_server_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "PATIENCE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(UsageError, match="timed out"):
        download.download([f"http://127.0.0.1:{server.getsockname()[1]}/a"], "0", tmp_path / "a", "")
    assert socket.getdefaulttimeout() is None
