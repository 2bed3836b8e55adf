"""This process's memory: how much it may take, and how it hands it back."""

import ctypes
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS, _OWN_CGROUPS, _SHARED = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"), Path("/dev/shm")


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


def has_little_shared_memory() -> bool:
    """Docker gives 64 MB unless it is told otherwise."""
    return _SHARED.exists() and shutil.disk_usage(_SHARED).free < 1 << 30


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, so every step would fault its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 256 << 20)
        libc.mallopt(trim_threshold, 1 << 30)
