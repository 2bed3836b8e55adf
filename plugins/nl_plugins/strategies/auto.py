from collections.abc import Collection, Mapping

import attrs

from nl_plugins.strategies.model_selection import ModelSelection


@attrs.define
class Auto(ModelSelection):
    """The default. It stands for a named method, which the run prints and records.

    That is `model-selection`, whose options these are, on features, frozen backbones and tiny pictures, and wherever
    an estimator or a utilizer is named. It is `fine-tune` for a pretrained network that trains, and `online-em` for any
    other that learns the inputs. It is `recount` on features where no predictor takes that many classes.
    """

    def implies(self, facts: Collection[str]) -> Mapping[str, object]:
        if "predictable" in facts or "utilizer" in facts:
            return {"run.strategy": "strategy of auto"}
        if "features" in facts:
            return {"run.strategy": "strategy of auto without a predictor"}
        if "pretrained" in facts:
            return {"run.strategy": "strategy of auto for pretrained weights"}
        return {"run.strategy": "strategy of auto from scratch"}
