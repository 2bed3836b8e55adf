from collections.abc import Collection, Mapping

import attrs

from nl_plugins.strategies.model_selection import ModelSelection


@attrs.define
class Auto(ModelSelection):
    """The default. It stands for a named method, which the run prints and records.

    That is `model-selection`, whose options these are, on features, frozen backbones and tiny pictures, and wherever
    an estimator or a utilizer is named. It is `recount` on other inputs, and on more classes than the predictor takes.
    """

    def implies(self, named: Collection[str], predictable: bool) -> Mapping[str, object]:
        if predictable or "utilizer" in named:
            return {"run.strategy": "strategy of auto"}
        return {"run.strategy": "strategy of auto without a predictor"}
