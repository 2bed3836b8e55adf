"""What all kinds of plugin share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import attrs

from nlcore.api.errors import UsageError

if TYPE_CHECKING:
    from nlcore.api.data import Data

_UNCOLLECTED_FIELD = type(attrs.field())


@attrs.define
class Plugin:
    """An attrs class whose `option` fields are its settings and whose docstring is its manual."""

    kind: ClassVar[str]
    paper: ClassVar[str] = ""
    departures: ClassVar[str] = ""
    """From the authors' code, or else their paper, that no option undoes. `--as-published` prints them."""
    argument: ClassVar[str | None] = None
    """The option that `NAME:ARGUMENT` sets."""
    options_section: ClassVar[str | None] = None
    """The NAME of its options' `NAME.OPTION`, if that is not its own."""

    def __new__(cls, *arguments: object, **options: object) -> Self:
        for base in cls.__mro__:
            if any(type(value) is _UNCOLLECTED_FIELD for value in vars(base).values()):
                name = base.__name__
                raise UsageError(f"{name} has options or state. Write @attrs.define above `class {name}`.")
        return object.__new__(cls)

    def recipe(self) -> Mapping[str, object]:
        """Settings such as `{"train.lr": 1e-4}` that replace nl's defaults, and yield to the user's."""
        return {}

    def published(self) -> Mapping[str, object]:
        """Its options as in the authors' code, or else their paper, where its defaults differ.

        `--as-published` sets them. A run with other values marks the plugin's name.
        """
        return {}

    @classmethod
    def accepts(cls, text: str) -> bool:
        """For an open-ended registration: whether this unregistered name is a valid `argument`."""
        return False

    @classmethod
    def known_names(cls) -> Iterable[str]:
        """For an open-ended registration: names to suggest after a misspelling."""
        return ()

    @classmethod
    def example_options(cls, folder: Path, data: "Data") -> Mapping[str, object]:
        """Options for the contract to check it with. One that needs files writes small ones into `folder`.

        `data` is what the contract trains on: features with noisy `labels` and their `clean` ones.
        """
        return {}
