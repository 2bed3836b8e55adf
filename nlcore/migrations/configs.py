"""The tables of a stored `config.toml`, which a checkpoint holds too."""

from typing import Any

_OPTIONS_OF_RECOUNT = {"start", "sharpening", "caution", "dropout"}


def upgrade_config(tables: dict[str, Any], version: int) -> None:
    run = tables.get("run")
    if version >= 2 or not isinstance(run, dict):
        return
    # Its validation split ignored copies, and its model was left as it trained.
    if isinstance(validation := tables.get("validation"), dict):
        validation |= {"near_copies": False, "calibrate": False} | validation
    # `auto` was two strategies, which only their options tell apart.
    if run.get("strategy") == "auto" and isinstance(options := tables.get("auto"), dict):
        if options.keys() & _OPTIONS_OF_RECOUNT:
            run["strategy"], tables["recount"] = "recount", tables.pop("auto")
        else:
            run["strategy"] = "model-selection"
    # The panel was the only predictor.
    if run.get("strategy") == "model-selection" or run.get("estimator") == "panel":
        run["predictor"] = "panel"
