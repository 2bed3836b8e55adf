from collections.abc import Collection, Mapping

import attrs

from nl_plugins.strategies.standard import Standard


@attrs.define
class OnlineEm(Standard):
    """One network trains towards the posterior of its own running mean: EM, with no pass between the epochs.

    It stands for the estimator `dynamics` and the utilizer `posterior` with label smoothing, unless others are named.
    The last epoch is kept, and where pictures are flipped in training, the model averages over both sides.
    """

    utilizer = "optional"

    def implies(self, facts: Collection[str]) -> Mapping[str, object]:
        pair = {"run.estimator": "estimator of auto for a network", "run.utilizer": "utilizer of auto"}
        return {} if "utilizer" in facts else pair | self._pair_options()

    def _pair_options(self) -> dict[str, object]:
        return {"posterior.smoothing": 0.1}

    def recipe(self) -> dict[str, object]:
        return {"validation.keep": "last", "data.average_flips": True}
