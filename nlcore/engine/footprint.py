"""Roughly the most memory that a job on features takes, for `--dry-run` and to refuse what cannot fit."""

from nlcore.api import BYTES_A_SAMPLE
from nlcore.engine.inspection import inspected_width

_PROGRAM = 800_000_000  # Python with torch and the plugins, and the chunks at work


def inspection_bytes(count: int, width: int) -> int:
    """What the search for copies leaves: its features, and each sample's neighbours with their distances."""
    return count * (4 * inspected_width(count, width) + 200)


def peak_bytes(count: int, width: int, input_bytes: int, method_bytes: int) -> int:
    """The search for copies and the method take turns beside what stays throughout."""
    inspected = inspection_bytes(count, width)
    return _PROGRAM + input_bytes + BYTES_A_SAMPLE * count + inspected + max(2 * inspected, method_bytes)
