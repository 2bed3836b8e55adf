"""`nl apply`: a corrected copy of the data, in the form that it came in."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from torch import Tensor

from nlcore.api import Data, UsageError, ids_of, ids_of_test
from nlcore.config import AnyPath, Labelling, Request, choose, refuse_unused_sections, require_keywords
from nlcore.engine import Hardware, Observer, load_data
from nlcore.io import LEFT_OUT, decided
from nlcore.store import created


def apply(data: AnyPath, /, *, out: AnyPath, **flags: Unpack[Labelling]) -> Mapping[str, str | None]:
    """Write a copy of the data with its reviewed labels. It gives the changes: by id, the new label or None.

    Args:
        data: A folder, a table or an `.npz`, which stays as it is.
        out: The new file or folder, which must not exist.
        flags: `labels`, and those that say how the data is read.

    Example:
        nlcore.apply("photos", labels="decisions.csv", out="photos-corrected")
    """
    require_keywords(flags, Labelling)
    return write_applied(Path(data).expanduser(), Path(out).expanduser(), flags, Observer())


def write_applied(
    path: Path, new: Path, flags: Mapping[str, Any], observer: Observer
) -> dict[str, str | None]:
    request = Request.of({**flags, "data": path})
    choices = choose(request.without_inputs())
    refuse_unused_sections(request, choices.with_parts())
    if not choices.run.label_files:
        raise UsageError("There is nothing to apply. Name the decisions with --labels.")
    if new.resolve() != path.resolve() and new.resolve().is_relative_to(path.resolve()):
        raise UsageError(f"--out {new} lies within {path}, which nl never changes. Name a place outside it.")
    ending = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    if path.is_file() and not new.name.lower().endswith(ending.lower()):
        raise UsageError(f"The copy has the form of {path.name}, so --out must end in {ending} too.")
    with created(new) as draft, (hardware := Hardware()).session():
        loaded = load_data(choices, hardware, reviewed=False, purpose="labels")
        if loaded.answers:
            raise UsageError(
                "Several annotators' answers have no one label to correct. An audit's consensus.csv has one."
            )
        given, labels, _, note = decided(loaded, choices.run.label_files, choices.plugin("data").reviews_in)
        observer.noted(note)
        count = len(loaded.train)
        train = _changes(loaded, ids_of(loaded.train), given[:count], labels[:count])
        test = _changes(loaded, ids_of(loaded.test) if loaded.test else (), given[count:], labels[count:])
        choices.plugin("data").write_corrected(train, test, draft)
    return _changes(loaded, [*ids_of(loaded.train), *ids_of_test(loaded)], given, labels)


def _changes(data: Data, ids: Sequence[str], given: Tensor, labels: Tensor) -> dict[str, str | None]:
    rows = (given != labels).nonzero().flatten().tolist()
    return {ids[row]: None if labels[row] == LEFT_OUT else data.classes[labels[row]] for row in rows}
