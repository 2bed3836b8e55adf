"""A table's file as bytes, with gzip undone and the limits on its size checked."""

import gzip
import zlib
from pathlib import Path

from nlcore.api import MOST_BYTES, UsageError, require_lines

MOST_COLUMNS = 100_000
_BLOCK = 2**24


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    """The suffix that names the format: `.csv` for `rows.CSV.gz`."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


def read_bytes(path: Path) -> bytes:
    try:
        _require_size(path.stat().st_size, path)
        content = _unpacked(path) if is_gzipped(path) else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot unpack {path} ({error}). Download or compress it again.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    require_lines(content.count(b"\n"), path)
    return content


def _unpacked(path: Path) -> bytes:
    blocks: list[bytes] = []
    with gzip.open(path) as file:
        while block := file.read(_BLOCK):
            _require_size(len(blocks) * _BLOCK + len(block), path)
            blocks.append(block)
    return b"".join(blocks)


def _require_size(size: int, path: Path) -> None:
    if size > MOST_BYTES:
        raise UsageError(f"{path} is larger than {MOST_BYTES >> 30} GiB. Save it as Parquet.")


def require_width(width: int, name: str) -> None:
    if width > MOST_COLUMNS:
        raise UsageError(
            f"{name} has {width:,} columns, and nl takes up to {MOST_COLUMNS:,}. Save them as an .npz."
        )
