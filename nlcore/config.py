"""Resolves a request into plugins and settings: default < plugin's recipe < preset < config file < flag."""

import inspect
import zlib
from pathlib import Path
from typing import Any

import attrs

from nlcore import defaults
from nlcore.adapters import Module
from nlcore.chooser import Chooser, refuse_unknown
from nlcore.data import Data
from nlcore.engine.hardware import Hardware
from nlcore.errors import UsageError
from nlcore.methods import Estimator, Method, Strategy, Utilizer
from nlcore.options import build, options_of, storable
from nlcore.relabel import relabelled
from nlcore.request import FLAG, FORMAT_VERSION, PRESET, Given, Parts, Request
from nlcore.settings import SECTIONS, Inputs, Run, Settings, Train, Validation
from nlcore.sources import Backbone, DataSource, NoiseModel
from nlcore.stage import Optimiser


def has_weights(backbone: Backbone) -> bool:
    return isinstance(backbone, Module) or type(backbone).load_weights is not Backbone.load_weights


class Config:
    """Chooses plugins when it is made; `complete` adds what depends on the data."""

    backbone: Backbone
    head: Backbone | None = None
    """What trains, if `backbone` is frozen."""
    settings: Settings

    def __init__(self, request: Request) -> None:
        self.request = request
        self._chooser = Chooser(request)
        self.label = self._chooser.label
        self.refuse_unused_sections = self._chooser.refuse_unused_sections
        self.notes: list[str] = []
        refuse_unknown("run", request.values("run"), options_of(Run))
        scalars = {
            key: value for key, value in request.values("run").items() if key not in Parts.__annotations__
        }
        self._run = run = build(Run, "run", scalars)
        self.seed = run.seed
        if run.head and not run.freeze:
            raise UsageError(
                "run.head would be ignored without --freeze. Add that, or leave the setting out."
            )
        if size := self.request.given("data", "image_size"):
            for kind in ("data", "backbone"):
                self.request.plugin_flags.setdefault(kind, {})["image_size"] = size.value
        self._choose_data()
        self._choose_methods(run.revise)
        self._follow_preset()
        for section in SECTIONS:
            refuse_unknown(section, request.values(section), options_of(SECTIONS[section]))
        if self.request.named("backbone"):
            self.backbone = self._chooser.choose(Backbone, "")

    @property
    def plugins(self) -> dict[str, str]:
        """The label of each that is chosen so far, by name."""
        return {name: self.label(plugin) for name, plugin in self._chooser.chosen}

    def code_checksums(self) -> dict[str, int]:
        """Of the file that defines each part of the method, by the part's name."""
        files = {
            name: getattr(inspect.getmodule(plugin), "__file__", None) or ""
            for name, plugin in self._chooser.chosen
            if isinstance(plugin, Method)
        }
        return {
            name: zlib.crc32(Path(file).read_bytes()) for name, file in files.items() if Path(file).is_file()
        }

    def _follow_preset(self) -> None:
        for name, settings in self.request.preset.when.items() if self.request.preset else ():
            if name in self.plugins:
                self.request.offer(settings, PRESET)

    def load(self) -> Data:
        data = self.source.load()
        return relabelled(data, self._run.labels) if self._run.labels else data

    def source_identity(self) -> str:
        """Equal for two configs that load the same data."""
        return repr((self.label(self.source), self._chooser.options(self.source), self._run.labels))

    @property
    def trained_backbone(self) -> Backbone:
        return self.head or self.backbone

    def complete(self, data: Data, hardware: Hardware) -> None:
        if self._leaves_the_network_open() and defaults.holds_photographs(data):
            self._run = attrs.evolve(self._run, freeze=True)
        freeze = self._run.freeze
        if freeze and len(data.train.shape) == 1:
            raise UsageError(
                "These inputs are features already, so there is nothing to --freeze. Leave it out."
            )
        if not self.request.named("backbone"):
            name, reason = defaults.backbone_for(data, freeze, hardware.device.type == "cpu")
            self.backbone = self._chooser.choose(Backbone, name)
            self.notes.append(f"No --backbone was given, so this run uses {name}, {reason}.")
        if freeze:
            self._freeze()
        self.refuse_unused_sections()
        large = has_weights(self.backbone) and not isinstance(self.backbone, Module)
        suggested = defaults.settings_for(data, freeze, large, self.strategy)
        trained = (plugin for _, plugin in self._chooser.chosen if not (freeze and plugin is self.backbone))
        for plugin in sorted(trained, key=lambda plugin: plugin.kind not in ("data", "backbone")):
            suggested.update(plugin.recipe())
        if freeze:
            suggested.pop("train.precision", None)  # it is the frozen backbone's; a head runs in fp32
        sections: dict[str, dict[str, object]] = {"train": {}, "data": {}, "validation": {}}
        for key, value in suggested.items():
            section, _, name = key.partition(".")
            if section not in sections or name not in options_of(SECTIONS[section]):
                raise UsageError(
                    f"A plugin's recipe sets '{key}', which is no train, data or validation setting."
                )
            sections[section][name] = value
        for section, values in sections.items():
            given = self.request.values(section)
            if section == "data" and (freeze or len(data.train.shape) == 1):
                # A paper's augmentation has no meaning when its grid runs on features.
                layers = self.request.sections.get(section, {})
                given = {name: value for name, value in given.items() if layers[name].layer != PRESET}
            values.update({name: value for name, value in given.items() if value != "auto"})
        train = build(Train, "train", sections["train"])
        self.settings = Settings(
            attrs.evolve(train, precision=hardware.best_precision) if train.precision == "auto" else train,  # type: ignore[arg-type]
            build(Inputs, "data", sections["data"]),
            build(Validation, "validation", sections["validation"]),
            build(Optimiser, "warmup", attrs.asdict(train.optimiser) | self.request.values("warmup")),
        )
        inputs = self.settings.data
        if len(data.train.shape) == 1 and (inputs.image_size or inputs.shift or inputs.flip):
            raise UsageError(
                "These inputs are features, so --image-size, data.shift and data.flip do not apply."
            )
        if freeze and (inputs.shift or inputs.flip):
            raise UsageError("--freeze computes features once, so data.shift and data.flip do not apply.")

    def _leaves_the_network_open(self) -> bool:
        """Asking for augmentation or fine-tuning is asking for a network that trains."""
        request = self.request
        settled = (("run", "freeze"), ("data", "shift"), ("data", "flip"))
        return not (
            request.named("backbone")
            or any(request.given(*key) for key in settled)
            or "pretrained" in request.plugin_flags.get("backbone", {})
        )

    def _freeze(self) -> None:
        if "pretrained" in options_of(type(self.backbone)):
            self.backbone.pretrained = True  # type: ignore[attr-defined]
        if not has_weights(self.backbone):
            raise UsageError(
                f"The backbone {self.label(self.backbone)} has no pretrained weights to --freeze. "
                f"Choose one such as {defaults.FROZEN_BACKBONE}."
            )
        self.head = self._chooser.create(Backbone, Given(self._run.head or defaults.HEAD, FLAG), {})

    def _choose_data(self) -> None:
        self.source: DataSource = self._chooser.choose(DataSource, defaults.DATA)
        demonstration = not self.request.named("data") and not self.request.given("run", "noise")
        wanted = demonstration or self.request.named("noise")
        self.noise: NoiseModel | None = (
            self._chooser.choose(NoiseModel, defaults.NOISE_WITHOUT_DATA) if wanted else None
        )
        if not self.request.named("data"):
            noise = f" with {self.label(self.noise)} noise" if self.noise else ""
            self.notes.append(f"No --data was given, so this run uses the embedded {defaults.DATA}{noise}.")

    def _choose_methods(self, revise: bool) -> None:
        wants_t = bool(self.request.named("estimator")) or revise
        paired = wants_t or self.request.named("utilizer")
        self.strategy: Strategy = self._chooser.choose(
            Strategy, defaults.STRATEGY_FOR_A_PAIR if paired else defaults.STRATEGY
        )
        self.estimator: Estimator | None = None
        self.utilizer: Utilizer | None = None
        strategy = self.label(self.strategy)
        if not paired and self.strategy.utilizer != "required":
            return
        if self.strategy.utilizer == "unused":
            raise UsageError(
                f"The strategy {strategy} has its own loss and would ignore an estimator or a utilizer. "
                "Leave out --estimator, --utilizer and --revise, or choose another strategy."
            )
        implied = (
            defaults.UTILIZER
            if strategy == defaults.STRATEGY_FOR_A_PAIR
            else defaults.UTILIZER_FOR_A_STRATEGY
        )
        self.utilizer = self._chooser.choose(
            Utilizer, defaults.UTILIZER_FOR_AN_ESTIMATOR if wants_t else implied
        )
        if self.utilizer.reads == "nothing":
            if wants_t:
                raise UsageError(
                    f"The utilizer {self.label(self.utilizer)} does not read T, so an estimate of T would be "
                    "ignored. Leave out --estimator and --revise, or choose a utilizer such as "
                    f"{defaults.UTILIZER_FOR_AN_ESTIMATOR} or {defaults.UTILIZER}."
                )
            return
        self.estimator = self._chooser.choose(Estimator, defaults.ESTIMATOR)
        if revise and self.label(self.estimator) != defaults.REVISION:
            self.estimator = self._chooser.create(
                Estimator, Given(defaults.REVISION, FLAG), {}, self.estimator
            )

    def labels(self) -> dict[str, str | None]:
        chosen = {kind: getattr(self, "source" if kind == "data" else kind) for kind in Parts.__annotations__}
        return {kind: plugin and self.label(plugin) for kind, plugin in chosen.items()}

    def tables(self) -> dict[str, Any]:
        """Every resolved setting, as `config.toml` holds them."""
        run = {kind: storable(label) for kind, label in self.labels().items()}
        run |= {"labels": storable(self._run.labels), "freeze": self._run.freeze, "seed": self.seed}
        if self.head:
            run["head"] = self.label(self.head)
        tables: dict[str, Any] = {"format_version": FORMAT_VERSION, "run": run}
        for section, values in attrs.asdict(self.settings).items():
            tables[section] = {key: storable(value) for key, value in values.items()}
        # The rest follows `train`, also when this config is run with other flags.
        tables["warmup"] = {key: tables["warmup"][key] for key in self.request.values("warmup")}
        for name, plugin in self._chooser.chosen:
            if options := self._chooser.options(plugin):
                tables.setdefault(name, {}).update(options)
        return tables
