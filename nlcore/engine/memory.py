"""This process's memory: how it shares it with workers, and hands it back."""

import ctypes
import platform
import shutil
from pathlib import Path

_SHARED = Path("/dev/shm")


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
