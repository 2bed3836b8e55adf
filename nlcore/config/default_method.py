"""The default strategy has a stand-in, which goes by its name: for inputs that the panel cannot read, and for
whoever sets the stand-in's options under that name, as every config of format 1 does."""

from collections.abc import Mapping

from nlcore.api import (
    MOST_CLASSES_FOR_PANEL,
    Data,
    Estimator,
    Panel,
    Strategy,
    UsageError,
    Utilizer,
)
from nlcore.api.registry import discover
from nlcore.config.building import Chosen, build_plugin, choose_plugin
from nlcore.config.request import Layer, Request, Setting
from nlcore.config.values import options_of

DEFAULT_ESTIMATOR, _UTILIZER = "estimator of the default", "utilizer of the default"
_CONTEST = "strategy that consults the panel"
_STAND_IN, _KEEPS_NETWORK = "stand-in for the default", "setting that lets the panel be the model"


def _stand_in(request: Request) -> Chosen:
    default = discover().default
    return build_plugin(
        request, Strategy, Setting(default(_STAND_IN), Layer.DEFAULT), {}, goes_by=default(_CONTEST)
    )


def or_stand_in(request: Request, strategy: Chosen) -> Chosen:
    """The stand-in, if this is the default and was given its options."""
    registry = discover()
    if not ((given := request.values(strategy.name)) and is_default(strategy)):
        return strategy
    its_options = options_of(registry.find("strategy", registry.default(_STAND_IN))[0].load())
    return _stand_in(request) if given.keys() & its_options else strategy


def is_default(strategy: Chosen) -> bool:
    """It, and not its stand-in."""
    registry = discover()
    name = registry.default(_CONTEST)
    return strategy.name == name and type(strategy.plugin) is registry.find("strategy", name)[0].load()


def completed(
    request: Request, chosen: Mapping[str, Chosen], data: Data, frozen: bool, stand_in: bool
) -> dict[str, Chosen]:
    """With the default's estimator and utilizer, or with its stand-in."""
    if not is_default(strategy := chosen["strategy"]):
        return dict(chosen)
    crowded = len(data.classes) > MOST_CLASSES_FOR_PANEL
    if "utilizer" not in chosen and (stand_in or crowded or not (frozen or Panel.reads(data.train.shape))):
        return {**chosen, "strategy": _stand_in(request)}
    if crowded:
        raise UsageError(
            f"With an estimator or a utilizer, the strategy {strategy.label} takes up to "
            f"{MOST_CLASSES_FOR_PANEL:,} classes. Leave out --strategy."
        )
    option = discover().default(_KEEPS_NETWORK).partition(".")[2]
    if request.named("head" if frozen else "backbone") and option not in strategy.given:
        strategy = strategy.with_options({option: False})
    if "utilizer" in chosen:
        return {**chosen, "strategy": strategy}
    pair = {
        "utilizer": choose_plugin(request, Utilizer, _UTILIZER),
        "estimator": choose_plugin(request, Estimator, DEFAULT_ESTIMATOR),
    }
    return {**chosen, "strategy": strategy, **pair}
