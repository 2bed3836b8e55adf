"""An .npz archive with some labels changed and some rows left out."""

import copy
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nl_plugins.data.split_words import split_of_array, words_of
from nlcore import Labels, UsageError

_LISTS_OF_NAMES = {"classes", "categories", "columns", "vocab", "vocabulary", "classnames"}
_NAMED_THINGS = {"class", "label", "target", "category", "feature", "column"}
_STATISTICS = {"mean", "means", "std", "stds", "var", "variance", "scale", "min", "max", "mu", "sigma"}
_ROW_NUMBERS = {"idx", "idxs", "index", "indices", "indexes", "inds", "rows"}


def relabelled(old: NDArray[Any], labels: Mapping[int, str]) -> NDArray[Any]:
    """The array keeps its dtype, unless a new label does not fit."""
    distinct = np.unique(old)
    values = dict(zip(Labels.of_array(distinct, str, no_label="").names, distinct.tolist(), strict=True))
    new = np.array([values.get(label, _new_value(label, old.dtype)) for label in labels.values()])
    fits = (new.astype(old.dtype) == new).all()
    changed = old.astype(old.dtype if fits else np.promote_types(old.dtype, new.dtype))
    changed[list(labels)] = new.reshape(-1, *[1] * (old.ndim - 1))
    return changed


def _new_value(label: str, dtype: np.dtype[Any]) -> Any:
    """A class that the array lacks, as a test split may."""
    if dtype.kind == "S":
        return label.encode()
    if dtype.kind == "b" and label in ("False", "True"):
        return label == "True"
    return int(label) if dtype.kind in "iuf" and re.fullmatch(r"-?\d+", label) else label


def arrays_by_sample(
    path: Path, split: str, labels_key: str, known: Mapping[str, str], read: Callable[[str], NDArray[Any]]
) -> list[str]:
    """The arrays that have a row for each sample of a split. `known` gives the split of those that nl reads."""
    shapes = {key: shape for key, shape in _shapes(path).items() if shape and all(shape)}
    count = shapes[labels_key][0]
    inputs = shapes.get("x", (count,))
    both_splits = inputs[0] + shapes["y_test"][0] if "y_test" in shapes else None

    def has_rows(key: str, shape: tuple[int, ...]) -> bool:
        words = set(words_of(key))
        if (
            words & _ROW_NUMBERS
            and shape[0] != count
            and split == "train"
            and _points_at_rows(read(key), count)
        ):
            raise _unclear(path, key, "may hold row numbers, which would then point at other rows")
        named_split = split_of_array(key)
        if named_split not in (None, split):
            return False
        if _lists_names(words) and (shape[0] != count or len(np.unique(read(key), axis=0)) == count):
            return False
        if not named_split and split == "test" and shape[0] == inputs[0]:  # it is the training split's
            return False
        if shape[-1] == count and len(shape) == 2 and count not in inputs[1:]:
            raise _unclear(path, key, "may have a column for each sample")
        if shape[0] == both_splits:
            raise _unclear(path, key, "may have a row for each sample of both splits")
        by_feature = words & _STATISTICS and shape == inputs[1:]
        if shape[0] == count and not named_split and (split == "test" or by_feature):
            raise _unclear(path, key, f"may only happen to have {count} rows (if not, name it {key}_{split})")
        return shape[0] == count

    return [
        key
        for key, shape in shapes.items()
        if ((known[key] == split and shape[0] == count) if key in known else has_rows(key, shape))
    ]


def _lists_names(words: set[str]) -> bool:
    return bool(words & _LISTS_OF_NAMES or (words & _NAMED_THINGS and words & {"names", "list"}))


def _points_at_rows(array: NDArray[Any], count: int) -> bool:
    return array.dtype.kind in "iu" and bool(array.max() < count)


def _unclear(path: Path, key: str, doubt: str) -> UsageError:
    return UsageError(
        f"Rows cannot be left out of {path}, since '{key}' {doubt}. Save the archive without that array, or train "
        "on it with `nl run --labels`."
    )


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """From the arrays' headers alone."""
    shapes = {}
    with ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as member:
                    first_version = npy.read_magic(member) == (1, 0)
                    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
                    shapes[name.removesuffix(".npy")] = read_header(member)[0]
    return shapes


def write_archive(path: Path, arrays: Mapping[str, NDArray[Any]], out: Path) -> None:
    """A copy in which these arrays are new. The other members keep their bytes, and are never loaded."""
    if not arrays:
        shutil.copyfile(path, out)
        return
    with ZipFile(path) as old, ZipFile(out, "w") as new:
        for member in old.infolist():
            key = member.filename.removesuffix(".npy")
            with old.open(member) as source, new.open(copy.copy(member), "w", force_zip64=True) as target:
                if key in arrays:
                    npy.write_array(target, arrays[key], allow_pickle=False)
                else:
                    shutil.copyfileobj(source, target)
