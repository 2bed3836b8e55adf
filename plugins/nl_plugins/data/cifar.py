import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, ClassVar

import attrs
import numpy as np

from nl_plugins.data.confusions import cifar10_confusions
from nl_plugins.data.messages import reading
from nl_plugins.data.pickles import load_arrays
from nl_plugins.data.published import FETCH_AGAIN, Published
from nlcore import Data, Samples


def _samples(batches: list[dict[str, Any]], key: str) -> Samples:
    planes = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    return Samples(planes.transpose(0, 2, 3, 1), np.concatenate([batch[key] for batch in batches]))


@attrs.define
class Cifar(Published):
    torchvision_name: ClassVar[str]
    archive: ClassVar[str]
    unpacked: ClassVar[str]
    members: ClassVar[tuple[str, ...]]

    def load(self) -> Data:
        source = self._source()
        with reading(source, "the Python version of CIFAR", FETCH_AGAIN):
            batches = {name: load_arrays(file) for name, file in self._files(source)}
            if missing := [name for name in self.members if name not in batches]:
                raise ValueError(f"it lacks {missing[0]}")
            return self.assemble(*(batches[name] for name in self.members))

    def assemble(self, *batches: dict[str, Any]) -> Data:
        raise NotImplementedError

    def _source(self) -> Path:
        if member := self.find(f"{self.unpacked}/{self.members[0]}", self.members[0]):
            return member.parent
        if self.folder.is_file():
            return self.folder
        if archive := self.find(self.archive):
            return archive
        from torchvision import datasets

        official = getattr(datasets, self.torchvision_name)
        return self.fetch(self.archive, [official.url], official.tgz_md5)

    def _files(self, source: Path) -> Iterator[tuple[str, IO[bytes]]]:
        if source.is_dir():
            for path in source.iterdir():
                if path.name in self.members:
                    with path.open("rb") as file:
                        yield path.name, file
            return
        with tarfile.open(source, "r:gz") as archive:  # read in place, since the folder may be read-only
            for member in archive:
                name = PurePosixPath(member.name).name
                if name in self.members and (content := archive.extractfile(member)):
                    yield name, content


@attrs.define
class Cifar10(Cifar):
    """50,000 training and 10,000 test photos of 32 x 32 in ten classes."""

    paper = "Krizhevsky, 2009"
    torchvision_name = "CIFAR10"
    archive = "cifar-10-python.tar.gz"
    unpacked = "cifar-10-batches-py"
    members = ("batches.meta", "test_batch", *(f"data_batch_{number}" for number in range(1, 6)))

    def assemble(self, *batches: dict[str, Any]) -> Data:
        meta, test, *train = batches
        return Data(
            _samples(train, "labels"),
            meta["label_names"],
            test=_samples([test], "labels"),
            confusions=cifar10_confusions(meta["label_names"]),
            folder=self.folder,
        )


@attrs.define
class Cifar100(Cifar):
    """50,000 training and 10,000 test photos of 32 x 32 in 100 classes, which form 20 superclasses."""

    paper = "Krizhevsky, 2009"
    torchvision_name = "CIFAR100"
    archive = "cifar-100-python.tar.gz"
    unpacked = "cifar-100-python"
    members = ("meta", "test", "train")

    def assemble(self, *batches: dict[str, Any]) -> Data:
        meta, test, train = batches
        groups = dict(zip(train["fine_labels"], train["coarse_labels"], strict=True))
        return Data(
            _samples([train], "fine_labels"),
            meta["fine_label_names"],
            test=_samples([test], "fine_labels"),
            superclasses=[groups[index] for index in range(len(meta["fine_label_names"]))],
            folder=self.folder,
        )
