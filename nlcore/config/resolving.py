"""The second step: the data fills in the rest. default < plugin's recipe < preset < config file < flag."""

from collections.abc import Mapping
from typing import Any

import attrs

from nlcore.api import (
    FEATURES,
    IMAGES,
    TEXT,
    Backbone,
    Data,
    InputKind,
    InputSpec,
    Optimiser,
    UsageError,
    shaped,
)
from nlcore.api.registry import discover
from nlcore.config.building import Chosen, build_plugin, choose_plugin, refuse_unused_sections
from nlcore.config.choosing import KINDS, Choices
from nlcore.config.defaults import default_settings
from nlcore.config.implied import with_implied
from nlcore.config.objects import Module
from nlcore.config.published import notes_on, preset_options
from nlcore.config.request import Layer, Request, Setting
from nlcore.config.settings import SECTIONS, Inputs, Settings, Train, Validation
from nlcore.config.values import build, options_of, storable
from nlcore.io import FORMAT_VERSION


@attrs.frozen(eq=False)
class Config(Choices):
    """Everything that a run was told or takes by default."""

    settings: Settings

    @property
    def trained_backbone(self) -> Chosen:
        return self.chosen.get("head") or self.chosen["backbone"]

    def options_that_differ(self) -> dict[str, str]:
        """By `section.option`. A plugin's differs from its class's default, and any other was asked for."""
        request, options = self.request, dict[str, object]()
        for section in ("run", *SECTIONS):
            for name, setting in request.sections.get(section, {}).items():
                by_a_file = setting.layer == Layer.FILE and not request.stored
                asked = (
                    by_a_file or setting.layer > Layer.FILE or f"{section}.{name}" in request.preset.settings
                )
                if asked and name not in (*KINDS, "head", "seed"):
                    options[f"{section}.{name}"] = storable(setting.value)
        for chosen in self.with_parts():
            for name, field in options_of(type(chosen.plugin)).items():
                is_plain = name not in chosen.parts and name != chosen.plugin.argument
                if is_plain and (value := getattr(chosen.plugin, name)) != field.default:
                    options[f"{chosen.section}.{name}"] = storable(value)
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in options.items()
        }

    def tables(self) -> dict[str, Any]:
        """Every resolved setting, as `config.toml` holds them."""
        run = {kind: storable(self.label(kind)) for kind in KINDS}
        run |= {"labels": storable(self.run.labels), "freeze": self.run.freeze, "seed": self.run.seed}
        if self.run.freeze:
            run["head"] = self.label("head")
        if self.run.unlabelled is not None:
            run["unlabelled"] = self.run.unlabelled
        if self.run.class_weight:
            run["class_weight"] = self.run.class_weight
        if self.run.as_published:
            run |= {"as_published": True, "preset_options": preset_options(self)}
        tables: dict[str, Any] = {"format_version": FORMAT_VERSION, "run": run}
        for section, values in attrs.asdict(self.settings).items():
            tables[section] = {key: storable(value) for key, value in values.items()}
        # The rest follows `train`, also when this config is run with other flags.
        tables["warmup"] = {key: tables["warmup"][key] for key in self.request.values("warmup")}
        for chosen in self.with_parts():
            if options := chosen.options():
                tables.setdefault(chosen.section, {}).update(options)
        return tables


def has_weights(backbone: Backbone) -> bool:
    return isinstance(backbone, Module) or type(backbone).load_weights is not Backbone.load_weights


def resolve(
    choices: Choices,
    data: Data,
    on_cpu: bool,
    best_precision: str,
    own: Mapping[str, object] | None = None,
    *,
    networks_only: bool = False,
) -> Config:
    """`own` holds a job's own defaults, such as an audit's, which beat nl's and the plugins'.

    With `networks_only`, the default strategy is told that no predictor reads the inputs.
    """
    own, kind, notes = own or {}, data.train.kind, choices.notes
    freeze = choices.run.freeze
    if not choices.request.setting("run", "freeze"):
        suits = leaves_the_network_open(choices.request) and kind.suits_freezing(data.train)
        freeze = bool(own.get("run.freeze", suits))
    if freeze and kind.name == FEATURES:
        raise UsageError("These inputs are features already, so there is nothing to --freeze. Leave it out.")
    request = choices.request.offering(own, Layer.PRESET)
    if "backbone" not in choices.chosen:
        backbone, note = _default_backbone(request, data, freeze, on_cpu)
        choices, notes = (
            attrs.evolve(choices, chosen={**choices.chosen, "backbone": backbone}),
            (*notes, note),
        )
    choices = with_implied(choices, data, freeze, networks_only)
    request, chosen = choices.request.offering(own, Layer.PRESET), {}
    for role, each in choices.chosen.items():
        options = {name: own[key] for name in each.options() if (key := f"{each.section}.{name}") in own}
        chosen[role] = each.with_options({name: options[name] for name in options.keys() - each.given})
    if freeze:
        chosen["backbone"] = _pretrained(chosen["backbone"])
        head = choices.run.head or discover().default("backbone for features")
        chosen["head"] = build_plugin(request, Backbone, Setting(head, Layer.FLAG), {})
    choices = Choices(request, attrs.evolve(choices.run, freeze=freeze), chosen, notes)
    refuse_unused_sections(request, choices.with_parts())
    notes = (*notes, *notes_on(choices))
    return Config(request, choices.run, chosen, notes, _settings(choices, data, best_precision))


def _default_backbone(request: Request, data: Data, freeze: bool, on_cpu: bool) -> tuple[Chosen, str]:
    """With the note that says why."""
    kind = data.train.kind
    role, reason = kind.backbone(data.train, on_cpu)
    if freeze and kind.frozen_backbone:
        role, reason = kind.frozen_backbone, "frozen, as a pretrained model knows more than labels teach"
    backbone = choose_plugin(request, Backbone, role)
    if kind.second_backbone and not backbone.plugin.understands(data.train):
        reason = f"as {discover().default(role)} was not made for such {kind.name}"
        role = kind.second_backbone
        backbone = choose_plugin(request, Backbone, role)
    return backbone, backbone_note(role, reason)


def backbone_note(role: str, reason: str) -> str:
    return f"No --backbone was given, so this run uses {discover().default(role)}, {reason}."


def expected_spec(choices: Choices, auditing: bool, shape: tuple[int, ...]) -> InputSpec | None:
    """What the pretrained backbone that `resolve` will choose wants of image files. Tiny ones are read as they are."""
    request, backbone = choices.request, choices.chosen.get("backbone")
    images = InputKind.named(IMAGES)
    if not images.is_large(shape):
        return None
    freeze = _will_freeze(choices, auditing, images)
    backbone = backbone or choose_plugin(
        request, Backbone, str(images.frozen_backbone) if freeze else "backbone for images"
    )
    if not has_weights(backbone.plugin):
        return None
    spec: InputSpec = (_pretrained(backbone) if freeze else backbone).plugin.input_spec(shaped(images, shape))
    return spec


def encodes_text(choices: Choices, auditing: bool) -> bool:
    """Whether `resolve` would give a table's text to a frozen encoder. The table also trains without one."""
    text, named = InputKind.named(TEXT), choices.plugin("backbone")
    if isinstance(named, Module) or not _will_freeze(choices, auditing, text):
        return False
    if named or choices.run.freeze:
        return True
    try:
        choose_plugin(choices.request, Backbone, str(text.frozen_backbone)).plugin.input_spec(
            shaped(text, (1,))
        )
    except UsageError:  # as on a machine without a connection
        return False
    return True


def _will_freeze(choices: Choices, auditing: bool, kind: InputKind) -> bool:
    """For inputs that suit freezing."""
    if choices.request.setting("run", "freeze"):
        return choices.run.freeze
    return an_audit_freezes(choices, kind) if auditing else leaves_the_network_open(choices.request)


def an_audit_freezes(choices: Choices, kind: InputKind) -> bool:
    """A backbone with pretrained weights is frozen. Any other trains from scratch in each fold."""
    if kind.name == FEATURES:
        return False
    backbone = choices.plugin("backbone")
    return has_weights(backbone) if backbone else kind.frozen_backbone is not None


def leaves_the_network_open(request: Request) -> bool:
    """Asking for augmentation or fine-tuning is asking for a network that trains."""
    augmented = request.setting("data", "shift") or request.setting("data", "flip")
    return not (request.named("backbone") or augmented or "pretrained" in request.flags_for("backbone"))


def _pretrained(backbone: Chosen) -> Chosen:
    if not has_weights(backbone.plugin):
        raise UsageError(
            f"The backbone {backbone.label} has no pretrained weights to --freeze. "
            f"Choose one such as {discover().default('backbone for photographs')}."
        )
    return (
        backbone
        if backbone.options().get("pretrained", True)
        else backbone.with_options({"pretrained": True})
    )


def _settings(choices: Choices, data: Data, best_precision: str) -> Settings:
    request, freeze, kind = choices.request, choices.run.freeze, data.train.kind
    backbone = choices.plugin("backbone")
    large = has_weights(backbone) and not isinstance(backbone, Module)
    suggested = default_settings(data, freeze, large, choices.plugin("strategy"))
    trained = (each.plugin for each in choices.with_parts() if not (freeze and each.plugin is backbone))
    for plugin in sorted(trained, key=lambda plugin: plugin.kind not in ("data", "backbone")):
        suggested.update(plugin.recipe())
    if suggested.get("train.algorithm") == "muon":  # its step costs the same for any batch
        suggested["train.batch_size"] = 2 * int(str(suggested["train.batch_size"]))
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
        for name, setting in request.sections.get(section, {}).items():
            # A paper's augmentation has no meaning when its grid runs on features.
            idle = section == "data" and setting.layer == Layer.PRESET and (freeze or not kind.settings)
            if setting.value != "auto" and (name == "imbalance" or not idle):
                values[name] = setting.value
    train, inputs = build(Train, "train", sections["train"]), build(Inputs, "data", sections["data"])
    if train.precision == "auto":
        train = build(Train, "train", sections["train"] | {"precision": best_precision})
    for name in InputKind.named(IMAGES).settings:
        if getattr(inputs, name) and name not in kind.settings:
            raise UsageError(f"These inputs are {kind.name}, so data.{name} does not apply. Leave it out.")
    if freeze and (inputs.shift or inputs.flip):
        raise UsageError("--freeze computes features once, so data.shift and data.flip do not apply.")
    if train.nesterov and not (train.algorithm == "sgd" and train.momentum):
        raise UsageError(
            "train.nesterov needs the algorithm sgd, and a momentum. Set those, or leave it out."
        )
    warmup = build(Optimiser, "warmup", attrs.asdict(train.optimiser) | request.values("warmup"))
    return Settings(train, inputs, build(Validation, "validation", sections["validation"]), warmup)
