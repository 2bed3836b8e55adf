"""Image files that came out of a container too large for memory, kept where any one can be read at once."""

import os
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

from nlcore import UsageError


class Spool:
    """One temporary file, which goes when this object does. Pickled copies read it and leave it."""

    def __init__(self, files: Iterable[Path | bytes]) -> None:
        handle, name = tempfile.mkstemp(prefix="nl-images-")
        self._path = Path(name)
        weakref.finalize(self, self._path.unlink, missing_ok=True)
        self._entries: list[Path | tuple[int, int]] = []
        try:
            with os.fdopen(handle, "wb") as spool:
                for file in files:
                    self._entries.append(
                        file if isinstance(file, Path) else (spool.tell(), spool.write(file))
                    )
        except OSError as error:
            raise UsageError(
                f"Cannot copy the images to {self._path.parent} to stream them ({error.strerror}). "
                "Set TMPDIR to a folder with more room."
            ) from None

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Path | bytes:
        entry = self._entries[index]
        if isinstance(entry, Path):
            return entry
        start, size = entry
        with self._path.open("rb") as spool:
            spool.seek(start)
            return spool.read(size)
