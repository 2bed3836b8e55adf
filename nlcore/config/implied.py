"""What a strategy implies once the data is known. That is how `auto` becomes a named method."""

import attrs

from nlcore.api import Backbone, Data, Panel, UsageError, discover
from nlcore.config.building import Chosen
from nlcore.config.choosing import METHOD_KINDS, Choices, choose_method, predictor_for, uses_predictor
from nlcore.config.request import Layer, Request


def with_implied(choices: Choices, data: Data, frozen: bool, networks_only: bool) -> Choices:
    request, classes, asked = choices.request, len(data.classes), choices.chosen["strategy"]
    readable = frozen or Panel.reads(data.train.shape)
    pretrained = not frozen and is_pretrained(choices.chosen.get("backbone"))
    predictor = predictor_for(request, classes) if (readable or pretrained) and not networks_only else None
    truths = {
        "utilizer": "utilizer" in choices.chosen,
        "backbone": request.named("head" if frozen else "backbone"),
        "lr": request.setting("train", "lr"),
        "features": readable,
        "predictable": readable and predictor,
        "pretrained": pretrained and predictor,
    }
    facts = {fact for fact, holds in truths.items() if holds}
    method, applied = {kind: choices.chosen[kind] for kind in METHOD_KINDS if kind in choices.chosen}, []
    while (implied := method["strategy"].plugin.implies(facts)) and implied not in applied:
        applied.append(implied)
        plugins = {key: discover().default(each) for key, each in implied.items() if key.startswith("run.")}
        request = request.offering(implied, Layer.DEFAULT).offering(plugins, Layer.SET)
        method = choose_method(request, choices.run.revise)
    # The consensus of several annotators takes its prior from the predictor, unless that is `none`.
    has_answers = data.answers or (choices.plugin("noise") and choices.plugin("noise").gives_answers)
    if "predictable" in facts and predictor and has_answers and not request.setting("run", "predictor"):
        method["predictor"] = predictor
    others = {kind: each for kind, each in choices.chosen.items() if kind not in METHOD_KINDS}
    choices = attrs.evolve(choices, request=request, chosen=others | method)
    if asked.section != method["strategy"].section:
        _refuse_ignored_options(request, asked, method["strategy"])
    _require_usable_predictor(choices, classes)
    if method["strategy"].plugin.starts_frozen and not pretrained:
        raise UsageError(
            f"The strategy {method['strategy'].label} trains a pretrained backbone. Name one, with --pretrained if it "
            "has that option, and leave out --freeze."
        )
    return choices


def is_pretrained(backbone: Chosen | None) -> bool:
    """A caller's own module may be, but does not say so."""
    if backbone is None or type(backbone.plugin).load_weights is Backbone.load_weights:
        return False
    return bool(backbone.options().get("pretrained", True))


def _refuse_ignored_options(request: Request, asked: Chosen, instead: Chosen) -> None:
    for name, setting in request.sections.get(asked.section, {}).items():
        if setting.layer > Layer.FILE:
            raise UsageError(
                f"{asked.section}.{name} would be ignored, since {asked.name} stands for {instead.name} on this data. "
                "Leave the setting out."
            )


def _require_usable_predictor(choices: Choices, classes: int) -> None:
    chosen = choices.chosen.get("predictor")
    if chosen is None:
        if uses_predictor(choices.chosen.values()):
            raise discover().missing(
                "This method needs a predictor, and none is the default. Name a --predictor."
            )
    elif chosen.plugin.trains_networks:
        raise UsageError(
            f"The predictor {chosen.label} trains networks, which only an audit does. Name another."
        )
    elif classes > chosen.plugin.most_classes:
        raise UsageError(
            f"The predictor {chosen.label} takes up to {chosen.plugin.most_classes:,} classes, not {classes:,}. "
            "Name another, or a method that needs none."
        )
