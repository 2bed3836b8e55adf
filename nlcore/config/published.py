"""Where a run's methods are not in the form that made their published figures."""

from collections.abc import Iterator, Mapping

from nlcore.config.choosing import Choices
from nlcore.config.request import Layer
from nlcore.config.values import storable

MARK = "*"
Changes = Mapping[str, Mapping[str, object]]
"""By plugin: the options that differ, each with its published value."""


def _differing(choices: Choices) -> Iterator[tuple[str, str, object, bool]]:
    """Each one's plugin, name and published value, and whether a preset chose it, as another paper's form of it."""
    for chosen in choices.with_parts():
        for name, published in chosen.plugin.published().items():
            if getattr(chosen.plugin, name) != published:
                setting = choices.request.setting(chosen.section, name)
                was_preset = f"{chosen.name}.{name}" in choices.run.preset_options
                highest = Layer.FILE if was_preset else Layer.PRESET
                yield chosen.name, name, storable(published), bool(setting and setting.layer <= highest)


def preset_options(choices: Choices) -> list[str]:
    return [f"{plugin}.{name}" for plugin, name, _, by_preset in _differing(choices) if by_preset]


def changes_of(choices: Choices) -> Changes:
    changes: dict[str, dict[str, object]] = {}
    for plugin, name, published, by_preset in _differing(choices):
        if not by_preset:
            changes.setdefault(plugin, {})[name] = published
    return changes


def marked(label: str, changes: Changes) -> str:
    return label + MARK if label.partition(":")[0] in changes else label


def notes_on(choices: Choices) -> Iterator[str]:
    if changes := changes_of(choices):
        options = (
            f"{plugin}.{name} = {str(value).lower()}"
            for plugin, own in changes.items()
            for name, value in own.items()
        )
        remedy = "The published form has" if choices.run.as_published else "--as-published would set"
        yield f"{MARK} Not as published: {', '.join(changes)}. {remedy} {', '.join(options)}."
    if choices.run.as_published:
        for chosen in choices.with_parts():
            if chosen.plugin.departures:
                yield f"As published, {chosen.name} still differs. {chosen.plugin.departures}"
    for difference in choices.request.preset.differences:
        yield f"The preset differs from the authors' protocol. {difference}"
