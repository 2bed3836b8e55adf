"""The first step of resolving: all that can be chosen, and refused, before the data is read."""

import inspect
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from nlcore.api.errors import UsageError
from nlcore.api.methods import Estimator, Method, Strategy, Utilizer
from nlcore.api.predictors import Predictor
from nlcore.api.registry import discover
from nlcore.api.sources import Backbone, DataSource, NoiseModel
from nlcore.config.building import Chosen, build_plugin, choose_plugin, refuse_unused_sections
from nlcore.config.request import Layer, Request, Setting
from nlcore.config.settings import SECTIONS, Inputs, Run
from nlcore.config.values import build, options_of, refuse_unknown

METHOD_KINDS = ("estimator", "utilizer", "strategy", "predictor")
KINDS = ("data", "noise", *METHOD_KINDS, "backbone")
_FACTS_OF_DATA = ((), ("features",), ("features", "predictable"), ("pretrained",))
_DECLARED: dict[str, dict[str, tuple[object, ...]]] = {
    "estimator": {"per_sample": (True, False), "frozen": (True, False)},
    "utilizer": {"reads": ("nothing", "column", "matrix")},
    "strategy": {"utilizer": ("required", "optional", "unused")},
}


@attrs.frozen(eq=False)
class Choices:
    request: Request
    run: Run
    chosen: Mapping[str, Chosen]
    """By kind. `head` is the backbone that trains, if `backbone` is frozen."""
    notes: tuple[str, ...]

    def plugin(self, kind: str) -> Any:
        return self.chosen[kind].plugin if kind in self.chosen else None

    def label(self, kind: str) -> str | None:
        return self.chosen[kind].label if kind in self.chosen else None

    def may_imply(self) -> set[str]:
        """The plugins that its strategy may yet stand for, once the data is known."""
        names, waiting = set[str](), [self.plugin("strategy")]
        while waiting:
            for key, name in _implied_plugins(waiting.pop()):
                if key == "run.strategy" and name not in names:
                    with suppress(UsageError):  # it may be disabled
                        waiting.append(discover().find("strategy", name)[0].load()())
                names.add(name)
        return names

    @property
    def imbalance(self) -> float:
        given = self.request.named("imbalance", "data")
        return build(Inputs, "data", {"imbalance": given.value} if given else {}).imbalance

    def with_parts(self) -> list[Chosen]:
        return [part for chosen in self.chosen.values() for part in chosen.with_parts()]

    def without_predictor(self, predictor: Chosen) -> "Choices":
        """Nor any of its options. The method may still ask for the default one."""
        sections = {
            name: dict(each) for name, each in self.request.sections.items() if name != predictor.section
        }
        sections["run"].pop("predictor", None)
        request = attrs.evolve(self.request, sections=sections)
        others = {kind: each for kind, each in self.chosen.items() if kind not in METHOD_KINDS}
        return attrs.evolve(self, request=request, chosen=others | choose_method(request, self.run.revise))

    def code_checksums(self) -> dict[str, int]:
        """Of the file that defines each part of the method, by the part's name."""
        files = {
            chosen.name: Path(getattr(inspect.getmodule(chosen.plugin), "__file__", None) or "")
            for chosen in self.with_parts()
            if isinstance(chosen.plugin, Method)
        }
        return {name: zlib.crc32(file.read_bytes()) for name, file in files.items() if file.is_file()}


def _implied_plugins(strategy: Strategy) -> Iterator[tuple[str, str]]:
    """Each setting that names a plugin, with that name, on any kind of data."""
    for facts in _FACTS_OF_DATA:
        for key, role in strategy.implies(facts).items():
            if key.startswith("run."):
                with suppress(UsageError):  # no plugin may have the role
                    yield key, discover().default(str(role))


def choose(request: Request) -> Choices:
    refuse_unknown("run", request.values("run"), [*KINDS, *options_of(Run)])
    values = {key: value for key, value in request.values("run").items() if key not in (*KINDS, "unlabelled")}
    if isinstance(weights := values.get("class_weight"), Mapping):
        values["class_weight"] = json.dumps(
            {str(name): each for name, each in weights.items()}, default=float
        )
    run = build(Run, "run", values)
    if no_label := request.setting("run", "unlabelled"):  # as typed, since a label may well be "none"
        run = attrs.evolve(run, unlabelled=str(no_label.value))
    if run.head and not run.freeze:
        raise UsageError("run.head would be ignored without --freeze. Add that, or leave the setting out.")
    chosen, notes = {"data": choose_plugin(request, DataSource, "data")}, []
    if request.named("noise") or not (request.named("data") or request.setting("run", "noise")):
        chosen["noise"] = choose_plugin(request, NoiseModel, "noise")
    if not request.named("data"):
        noise = f" with {chosen['noise'].label} noise" if "noise" in chosen else ""
        notes.append(f"No --data was given, so this run uses the embedded {chosen['data'].label}{noise}.")
    if not any(request.setting("run", kind) for kind in METHOD_KINDS):
        method = {f"run.{kind}": name for kind, name in request.preset.method.items()}
        request = request.offering(method, Layer.PRESET)
    chosen |= choose_method(request, run.revise)
    if request.preset.settings:
        request, unpublished = _with_conditional_settings(request, chosen.values())
        chosen, notes = chosen | choose_method(request, run.revise), notes + unpublished
    for section, cls in SECTIONS.items():
        refuse_unknown(section, request.values(section), options_of(cls))
        build(cls, section, {key: value for key, value in request.values(section).items() if value != "auto"})
    if request.named("backbone"):
        chosen["backbone"] = choose_plugin(request, Backbone)
    choices = Choices(request, run, chosen, tuple(notes))
    refuse_unused_sections(request, choices.with_parts(), still_open=choices.may_imply())
    return choices


def _with_conditional_settings(request: Request, chosen: Iterable[Chosen]) -> tuple[Request, list[str]]:
    """The preset's for these plugins, and its notes on those for which the authors give no value."""
    used = {name for each in chosen for part in each.with_parts() for name in (part.name, part.label)}
    request = request.offering(request.preset.settings_when(used), Layer.PRESET)
    settings = {key: key.rpartition(".")[::2] for key in request.preset.unpublished}
    return request, [
        str(request.preset.unpublished[key])
        for key, (section, name) in settings.items()
        if section in used and not request.setting(section, name)
    ]


def choose_method(request: Request, revise: bool) -> dict[str, Chosen]:
    """With a predictor only if one is named or the method asks for one."""
    method = _training_method(request, revise)
    if request.named("predictor") or (
        uses_predictor(method.values()) and discover().has_default("predictor")
    ):
        method["predictor"] = choose_plugin(request, Predictor, "predictor")
    return method


def uses_predictor(chosen: Iterable[Chosen]) -> bool:
    plugins = (part.plugin for each in chosen for part in each.with_parts())
    return any(isinstance(plugin, Method) and plugin.uses_predictor for plugin in plugins)


def predictor_for(request: Request, num_classes: int) -> Chosen | None:
    """The named or the default one, if there is one and it takes that many classes."""
    if not (request.named("predictor") or discover().has_default("predictor")):
        return None
    chosen = choose_plugin(request, Predictor, "predictor")
    return chosen if num_classes <= chosen.plugin.most_classes else None


def _training_method(request: Request, revise: bool) -> dict[str, Chosen]:
    default = discover().default
    wants_t = bool(request.named("estimator")) or revise
    paired = wants_t or request.named("utilizer")
    strategy = choose_plugin(request, Strategy, "strategy for a pair" if paired else "strategy")
    strategy = _sound(strategy)
    if not paired and strategy.plugin.utilizer != "required":
        return {"strategy": strategy}
    if strategy.plugin.utilizer == "unused":
        raise UsageError(
            f"The strategy {strategy.label} has its own loss and would ignore an estimator or a utilizer. "
            "Leave out --estimator, --utilizer and --revise, or choose another strategy."
        )
    role = "utilizer" if strategy.label == default("strategy for a pair") else "plain utilizer"
    utilizer = _sound(choose_plugin(request, Utilizer, "utilizer for an estimator" if wants_t else role))
    if utilizer.plugin.reads == "nothing":
        if wants_t:
            raise UsageError(
                f"The utilizer {utilizer.label} does not read T, so an estimate of T would be ignored. Leave out "
                f"--estimator and --revise, or choose a utilizer such as {default('utilizer')}."
            )
        return {"strategy": strategy, "utilizer": utilizer}
    estimator = _sound(choose_plugin(request, Estimator, "estimator"))
    if revise and estimator.label != default("revision"):
        estimator = build_plugin(request, Estimator, Setting(default("revision"), Layer.FLAG), {}, estimator)
    return {"strategy": strategy, "utilizer": utilizer, "estimator": estimator}


def _sound(chosen: Chosen) -> Chosen:
    """A misspelt declaration would be taken for another. A property may need `setup`, and is left to the contract."""
    cls = type(chosen.plugin)
    for name, allowed in _DECLARED[cls.kind].items():
        if not inspect.isdatadescriptor(value := getattr(cls, name)) and value not in allowed:
            lines = " or ".join(f"{name} = {each!r}" for each in allowed)
            found = "a method, and no property" if callable(value) else repr(value)
            raise UsageError(f"{cls.__name__}.{name} is {found}. Write {lines}.")
    return chosen
