"""For work that must start no download, whichever library or plugin would make it."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from nlcore.api import UsageError


class NeedsDownload(UsageError):
    pass


@contextmanager
def offline(refusal: BaseException) -> Iterator[None]:
    """Inside, an attempt to reach the network raises `refusal`."""
    with (
        patch.object(socket, "getaddrinfo", side_effect=refusal),
        patch.object(socket.socket, "connect", side_effect=refusal),
    ):
        yield
