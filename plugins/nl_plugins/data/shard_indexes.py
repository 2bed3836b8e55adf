"""The files that describe a folder's shards, and go out of date when a shard changes."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from nl_plugins.data.split_words import split_of_file

_CARD_COUNT = re.compile(rb"(- name: (\S+)\s+num_bytes: [\d.]+\s+num_examples: )(\d+)")


def stale_indexes(changed: Collection[Path]) -> set[Path]:
    """Dask's and Spark's offsets and checksums. Their readers do without them, and fail on wrong ones."""
    return {
        index
        for path in changed
        for index in (path.with_name("_metadata"), path.with_name(f".{path.name}.crc"))
    }


def recount_card(folder: Path, dropped: Mapping[Path, int]) -> None:
    """Hugging Face's loader refuses a split that has fewer rows than the README says. `dropped` is by shard."""
    card = folder / "README.md"

    def recounted(entry: re.Match[bytes]) -> bytes:
        split = split_of_file(entry[2].decode(errors="replace"))
        fewer = sum(count for path, count in dropped.items() if split and split_of_file(path.name) == split)
        return entry[1] + b"%d" % (int(entry[3]) - fewer)

    if card.is_file() and any(dropped.values()):
        content = _CARD_COUNT.sub(recounted, card.read_bytes())
        card.unlink()  # the copy may be read-only, as the original was
        card.write_bytes(content)
