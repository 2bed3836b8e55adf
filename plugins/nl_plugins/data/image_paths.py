"""From the paths in a table, which were often written on another system, to the files."""

import os
import unicodedata
from pathlib import Path

from nl_plugins.data.images import is_image
from nl_plugins.data.messages import listed
from nlcore import UsageError


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class ImageFinder:
    """A path that names no file may lack its extension, differ in case or accents, or start with a slash."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, path: str) -> Path:
        """The path as it stands, if nothing fits it."""
        if os.path.isfile(given := self._folder / path):  # noqa: PTH113, as a cell may be too long for a path
            return given
        found = self._folder
        for part in Path(path.lstrip("/")).parts:
            names = [part] if part == ".." else self._listing(found).get(_folded(part), [])
            if len(names := [part] if part in names else names) > 1:
                raise UsageError(
                    f"'{path}' could be {listed(names)} in {found}. Give its name in full, with the extension."
                )
            if not names:
                return given
            found /= names[0]
        return found

    def has(self, path: str) -> bool:
        return os.path.isfile(found := self.find(path)) and is_image(found.name)  # noqa: PTH113

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) and folder.is_dir() else ():  # noqa: PTH208
                for spelling in {name, Path(name).stem if is_image(name) else name}:
                    listing.setdefault(_folded(spelling), []).append(name)
        return self._listings[folder]
