"""Fetches a published file, once."""

import os
import socket
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

from nlcore import UsageError

PATIENCE_SECONDS = 10


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nl")


def download(urls: Sequence[str], md5: str, target: Path, remedy: str) -> Path:
    """Tries each mirror in turn. `target` appears whole and checked, or not at all."""
    from torchvision.datasets.utils import download_url  # slow to import, and seldom needed

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(dir=target.parent, prefix=".partial-")
    except OSError as error:
        raise UsageError(
            f"{target.name} is missing, and cannot be downloaded to {target.parent} ({error.strerror}). {remedy}"
        ) from None
    reasons, patience = [], socket.getdefaulttimeout()
    socket.setdefaulttimeout(PATIENCE_SECONDS)  # torchvision sets none, and would wait for ever
    try:
        for url in urls:
            try:
                download_url(url, scratch.name, target.name, md5)
                return Path(scratch.name, target.name).replace(target)
            except (OSError, HTTPException, RuntimeError) as error:
                reasons.append(str(getattr(error, "reason", error)).rstrip("."))
    finally:
        socket.setdefaulttimeout(patience)
        scratch.cleanup()
    raise UsageError(f"Cannot download {urls[0]} ({reasons[0]}). Check the network. {remedy}")
