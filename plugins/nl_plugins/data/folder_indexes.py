"""Files that refer to a folder's samples from elsewhere, and would be wrong once those have moved."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from nl_plugins.data.companions import folded, owner_names, stem_of
from nl_plugins.data.folder_layout import Parts, Position, id_of
from nl_plugins.data.messages import reading
from nlcore import UsageError

_CHUNK = 2**22
_BYTES_SURVEYED = 2**11
_SHORTEST_TELLING_STEM = 5
_JSON_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")

Words = tuple[str, ...]


def refuse_references(
    root: Path, files: Iterable[Parts], changed: Iterable[Parts], found: Mapping[Parts, Position]
) -> None:
    """`files` are neither samples nor their companions. One may refer to a sample by its name or in its text."""
    sample_folders = {sample[:-1] for sample in found}
    classes = {folded(position.label) for position in found.values()}
    by_stem: dict[str, list[Parts]] = {}
    by_words: dict[Words, list[Parts]] = {}
    for sample in changed:
        stem = stem_of(sample[-1])
        by_stem.setdefault(folded(stem), []).append(sample)
        # A list may leave out the extension: cat/17, or a bare stem that could be nothing else.
        telling = len(stem) >= _SHORTEST_TELLING_STEM and re.search(r"\d", stem)
        for mention in {sample[-1], f"{sample[-2]}/{stem}", stem if telling else sample[-1]}:
            by_words.setdefault(_words(mention), []).append(sample)

    def concerns(file: Parts, sample: Parts) -> bool:
        named = classes.intersection(map(folded, file[:-1]))
        return not named or folded(found[sample].label) in named

    for file in files:
        if file[-1].lower().startswith("readme"):
            continue
        stems = [] if file[:-1] in sample_folders else owner_names(file[-1])[1:]
        for sample in (sample for stem in stems for sample in by_stem.get(folded(stem), ())):
            if concerns(file, sample):
                raise UsageError(
                    f"{root.joinpath(*file)} seems to belong to {id_of(sample)}, and would not follow it in the copy. "
                    f"Put such files beside their samples, or move them out of {root}. Or train on this folder with "
                    "`nl run --labels`."
                )
        for sample in _mentioned(root.joinpath(*file), by_words):
            if concerns(file, sample):
                raise UsageError(
                    f"{root.joinpath(*file)} names {id_of(sample)}, so it would be out of date in the copy. Move it "
                    f"out of {root}. If it holds the labels, apply to that file instead. Or train on this folder "
                    "with `nl run --labels`."
                )


def _words(text: str) -> Words:
    """Without the marks between them, a path is found however a file quotes or escapes it."""
    plain = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), unquote(text))
    return tuple(re.findall(r"\w+", folded(plain)))


def _mentioned(path: Path, samples: Mapping[Words, list[Parts]]) -> Iterator[Parts]:
    lengths = {len(words) for words in samples}
    first_words = {words[0] for words in samples if words}
    with reading(path, "a list of samples", "Move it out of the folder."):
        for words in map(_words, _texts(path)):
            for start, word in enumerate(words):
                for length in lengths if word in first_words else ():
                    yield from samples.get(words[start : start + length], ())


def _texts(path: Path) -> Iterator[str]:
    """The text in a file, in pieces. Other binary files than tables give none."""
    if path.suffix.lower() in (".xlsx", ".xlsm") and not path.name.startswith("~$"):
        with ZipFile(path) as archive:
            yield from (archive.read(name).decode(errors="replace") for name in archive.namelist())
    elif path.suffix.lower() in (".parquet", ".pq"):
        with pq.ParquetFile(path) as table:
            names = [field.name for field in table.schema_arrow if "string" in str(field.type)]
            batches: Iterable[pa.RecordBatch] = table.iter_batches(1024, columns=names)
            yield from (str(batch.to_pydict()) for batch in batches)
    else:
        with path.open("rb") as file:
            start = file.read(_BYTES_SURVEYED)
        wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if wide or b"\0" not in start:
            with path.open(encoding="utf-16" if wide else "utf-8", errors="replace") as text:
                while lines := text.readlines(_CHUNK):
                    yield "".join(lines)
