"""Which names of files, folders and arrays stand for a split. They go by whole words: `valley` is no `val`."""

import re
from collections.abc import Collection

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "devel", "development"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
UNLABELLED = "unlabelled"
"""What a folder of samples to predict is, in place of a split."""

_FOLDER_SPLITS = {
    **SPLITS,
    **dict.fromkeys(["eval", "evaluation"], "val"),
    "holdout": "test",
    **dict.fromkeys(["pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"], UNLABELLED),
}
FILLERS = frozenset(
    ["set", "sets", "data", "dataset", "split", "image", "images", "img", "imgs", "photos", "pics", "files"]
)
"""Words that say nothing of what a folder holds."""

_ANY_SPLIT = "|".join(sorted(_FOLDER_SPLITS, key=len, reverse=True))
_RUN_TOGETHER = re.compile(rf"([xy]?)({_ANY_SPLIT})({_ANY_SPLIT}|{'|'.join(sorted(FILLERS))}|[xy]?)")


def words_of(name: str) -> list[str]:
    """In lower case, and without numbers. `TrainSet2`, `train_set` and `trainset` have the same."""
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()):
        pieces = None if word in _FOLDER_SPLITS else _RUN_TOGETHER.fullmatch(word)
        words += filter(None, pieces.groups()) if pieces else [word]
    return words


def split_of_file(name: str) -> str | None:
    """The split that its name starts with. A later word does not count, since `y_train.csv` is no split's table."""
    return SPLITS.get(next(iter(words_of(name)), ""))


def split_of_array(name: str) -> str | None:
    return next((SPLITS[word] for word in words_of(name) if word in SPLITS), None)


def other_words(name: str) -> tuple[str, ...]:
    """What a folder's name says besides its split: `seg` of `seg_train`, and nothing of `Training Set`."""
    return tuple(word for word in words_of(name) if word not in _FOLDER_SPLITS and word not in FILLERS)


def splits_of_folders(names: Collection[str]) -> dict[str, str]:
    """Those of some sibling folders that are named for a split, each with that split.

    A name that says more, as `seg_train` and `test_tube` do, counts only if another split's says the same, or if
    all the folders name splits, and not all the same one.
    """
    named = {}
    for name in names:
        if splits := [_FOLDER_SPLITS[word] for word in words_of(name) if word in _FOLDER_SPLITS]:
            named[name] = splits[0]
    if len(named) == len(names) and len(set(named.values())) > 1:
        return named
    splits_by_words: dict[tuple[str, ...], set[str]] = {}
    for name, split in named.items():
        splits_by_words.setdefault(other_words(name), set()).add(split)
    return {
        name: split
        for name, split in named.items()
        if not other_words(name) or len(splits_by_words[other_words(name)]) > 1
    }
