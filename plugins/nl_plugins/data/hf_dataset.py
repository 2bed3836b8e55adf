import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from nl_plugins.data.copying import Changes
from nl_plugins.data.messages import listed
from nl_plugins.data.parquet import Parquet
from nl_plugins.data.split_words import split_of_file
from nlcore import Data, Unlabelled, UsageError, option


def _library() -> Any:
    try:
        import datasets
    except ImportError:
        raise UsageError("A Hugging Face dataset needs its library: pip install datasets") from None
    return datasets


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    shown = (datasets := _library()).is_progress_bar_enabled()
    datasets.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            datasets.enable_progress_bar()


@attrs.define
class HfDataset(Parquet):
    """A Hugging Face `Dataset` or `DatasetDict`, a `save_to_disk` folder, or `hf-dataset:OWNER/NAME` from the Hub.

    It is read as its Parquet shards would be, from a temporary copy. Splits other than those for training, validation
    and testing are left out. It needs the library `datasets`.
    """

    argument, section = "name", "hf-dataset"

    name: str | None = option(None, "The folder, or the name on the Hub.")
    subset: str | None = option(None, "Which of the Hub's configurations, such as sst2 of nyu-mll/glue.")
    path: Path | None = attrs.field(init=False, default=None)
    frame: Any = attrs.field(init=False, default=None, repr=False, eq=False)
    """A caller's own dataset."""

    def __attrs_post_init__(self) -> None:
        if self.name and self.accepts(self.name):
            self.name = str(Path(self.name).expanduser().absolute())

    @classmethod
    def accepts(cls, text: str) -> bool:
        folder = Path(text).expanduser()
        try:
            return (folder / "dataset_dict.json").is_file() or all(
                (folder / name).is_file() for name in ("state.json", "dataset_info.json")
            )
        except OSError:
            return False

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        columns = {"embedding": data.train.inputs.tolist(), "label": data.train.labels.tolist()}
        _library().Dataset.from_dict(columns).save_to_disk(str(folder))
        return {"name": str(folder)}

    def _opened(self) -> Any:
        if self.frame is not None:
            return self.frame
        if not self.name:
            raise UsageError("The data hf-dataset needs a name or a folder: --data hf-dataset:OWNER/NAME.")
        datasets = _library()
        try:
            if self.accepts(self.name):
                return datasets.load_from_disk(self.name)
            return datasets.load_dataset(self.name, self.subset)
        except Exception as error:  # the library, the hub's client and Arrow each raise their own
            raise UsageError(
                f"Cannot open the dataset {self.name} ({error}). Check its name and hf-dataset.subset."
            ) from error

    @contextmanager
    def _as_shards(self) -> Iterator[tuple[Any, Path]]:
        dataset = self._opened()
        splits = dataset if isinstance(dataset, dict) else {"": dataset}
        if not all(hasattr(part, "__len__") for part in splits.values()):
            raise UsageError("A streamed dataset has no length. Load it without streaming=True.")
        with tempfile.TemporaryDirectory() as folder, _without_progress_bars():
            for split, part in splits.items():
                if len(splits) == 1 or split_of_file(f"{split}.parquet"):
                    part.with_format(None).to_parquet(_shard(Path(folder), split, len(splits)))
            if not any(Path(folder).iterdir()):
                raise UsageError(
                    f"None of the splits {listed([*splits])} is named train. Choose or rename one."
                )
            self.path = Path(folder)
            try:
                yield dataset, self.path
            except UsageError as error:
                message = str(error).replace(folder, self.name or "the dataset").replace(".parquet", "")
                raise UsageError(message) from None
            finally:
                self.path = None

    def load(self) -> Data:
        with self._as_shards():
            return attrs.evolve(super().load(), folder=None)

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> Unlabelled:
        with self._as_shards():
            return super().unlabelled(shape, columns)

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        datasets = _library()
        with self._as_shards() as (dataset, _), tempfile.TemporaryDirectory() as scratch:
            super().write_corrected(train, test, folder := Path(scratch, "corrected"))
            splits = dict(dataset) if isinstance(dataset, dict) else {"": dataset}
            for split, part in splits.items():
                if (shard := _shard(folder, split, len(splits))).exists():
                    splits[split] = datasets.Dataset.from_parquet(
                        str(shard), features=part.features, cache_dir=scratch
                    )
            (datasets.DatasetDict(splits) if isinstance(dataset, dict) else splits[""]).save_to_disk(str(out))


def _shard(folder: Path, split: str, count: int) -> Path:
    """A split that stands alone is the data, whatever its name."""
    return folder / f"{split if count > 1 else 'rows'}.parquet"
