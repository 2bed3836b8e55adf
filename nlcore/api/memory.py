"""How much memory this process may take."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from nlcore.api.errors import UsageError

BYTES_A_SAMPLE = 1000
"""What any job holds beside a sample's input: its id, checksum, neighbours and scores."""
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_limit() -> int:
    """The machine's bytes, or fewer in a container or a cluster's job."""
    return min([int(psutil.virtual_memory().total), *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    """Of this process's control group and of those above it, in either version of cgroups."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            file = _CGROUPS / controllers / folder / name
            if file.exists() and (limit := file.read_text().strip()).isdecimal():
                yield int(limit)


def require_memory(needed: int, what: str, remedy: str) -> None:
    if needed > (memory := memory_limit()):
        raise UsageError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and this machine has {memory / 1e9:,.1f} GB. {remedy}"
        )
