"""New files and folders that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nlcore.api import UsageError

_PREFIX = ".nl-"
_LOCK, _MARK, _CONTENT = "lock", "abandoned-unless-locked", "draft"
# A lock that another process holds is an OSError. The other is a file system that has no locks.
_NO_LOCK = (OSError, NotImplementedError)


def _require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and nl never overwrites it. Name another --out.")


@contextmanager
def created(path: Path) -> Iterator[Path]:
    """Gives a path to write to. That, and whatever is written beside it, then moves to where `path` is."""
    _remove_abandoned_drafts(path.parent)
    _require_new(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _draft_folder(path.parent) as folder:
            yield folder / path.name
            moves = {draft: path.parent / draft.name for draft in folder.iterdir()}
            for target in moves.values():
                _require_new(target)
            for draft, target in moves.items():
                draft.rename(target)
    except OSError as error:
        raise UsageError(f"Cannot write {path} ({error}). Make room, or name another --out.") from None


@contextmanager
def _draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that is locked while it is in use. The system frees the lock however the process ends."""
    temporary = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
    with temporary as name, ExitStack() as held:
        home = Path(name)
        with suppress(*_NO_LOCK):  # without the lock there is no mark, so no other process removes it
            held.enter_context(FileLock(home / _LOCK, timeout=0))
            (home / _MARK).write_text(home.name)
        (home / _CONTENT).mkdir()
        try:
            yield home / _CONTENT
        finally:
            # It goes before the mark, in case the process is killed meanwhile.
            shutil.rmtree(home / _CONTENT, ignore_errors=True)


def _remove_abandoned_drafts(parent: Path) -> None:
    """Only a folder that holds nl's mark with its own name is a draft, and only one that is not locked is over."""
    for home in parent.glob(f"{_PREFIX}*"):
        with suppress(*_NO_LOCK):
            if home.is_symlink() or (home / _MARK).read_bytes() != os.fsencode(home.name):
                continue
            with FileLock(home / _LOCK, timeout=0):
                shutil.rmtree(home / _CONTENT, ignore_errors=True)
            for name in (_LOCK, _MARK):
                (home / name).unlink(missing_ok=True)
            home.rmdir()
