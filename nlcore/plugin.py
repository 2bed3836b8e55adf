"""What all six kinds of plugin share."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import attrs


@attrs.define
class Plugin:
    """An attrs class whose `option` fields are its settings and whose docstring is its manual."""

    kind: ClassVar[str]
    paper: ClassVar[str] = ""
    argument: ClassVar[str | None] = None
    """The option that `NAME:ARGUMENT` sets."""

    def recipe(self) -> Mapping[str, object]:
        """Settings such as `{"train.lr": 1e-4}` that replace nl's defaults, and yield to the user's."""
        return {}

    @classmethod
    def accepts(cls, text: str) -> bool:
        """For an open-ended registration: whether this unregistered name is a valid `argument`."""
        return False

    @classmethod
    def known_names(cls) -> Iterable[str]:
        """For an open-ended registration: names to suggest after a misspelling."""
        return ()
