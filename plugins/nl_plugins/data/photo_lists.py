"""Large sets of photos that come with lists of their files, and are streamed."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from nl_plugins.data.images import Images
from nl_plugins.data.messages import reading
from nlcore import Samples, UsageError

UNPACK_AGAIN = "Unpack the annotations again."
_PROBED = 1000


@attrs.frozen
class _Photos:
    folder: Path
    keys: Sequence[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Path:
        return self.folder / self.keys[index]


def own_copy(folder: Path | None, name: str, origin: str) -> Path:
    if folder is None:
        raise UsageError(
            f"{name} cannot be downloaded. Ask its authors for a copy ({origin}), unpack it, and give its folder as "
            "--data-dir."
        )
    return folder


def lines_in(folder: Path, *names: str) -> list[str]:
    """Of the first of these files that exists."""
    if (path := next((folder / name for name in names if (folder / name).is_file()), None)) is None:
        raise UsageError(
            f"There is no {' or '.join(names)} in {folder}. Give the unpacked data's folder as --data-dir."
        )
    with reading(path, "text", UNPACK_AGAIN):
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if not lines:
        raise UsageError(f"{path} is empty. {UNPACK_AGAIN}")
    return lines


def labels_in(folder: Path, *names: str) -> dict[str, int]:
    with reading(folder / names[0], "lines of a path and a class number", UNPACK_AGAIN):
        return {key: int(label) for key, label in map(str.split, lines_in(folder, *names))}


def streamed(folder: Path, keys: Sequence[str], labels: Sequence[int], side: int) -> Samples:
    # An archive that was not unpacked shows in a sample, and a million look-ups can take minutes.
    for key in keys[:: 1 + len(keys) // _PROBED]:
        if not (folder / key).is_file():
            raise UsageError(
                f"There is no {folder / key}. Unpack every archive in {folder / Path(key).parts[0]}."
            )
    return Samples(Images(_Photos(folder, keys), (side, side, 3)), labels, ids=keys)
