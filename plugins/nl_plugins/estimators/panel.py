import attrs
import torch
from torch import Tensor

from nl_plugins.estimators.constant import ConstantEstimator
from nl_plugins.held_out import inputs_show_classes
from nlcore import WarmUp, state


@attrs.define
class PanelEstimator(ConstantEstimator):
    """One T, and an out-of-fold p, from the run's `--predictor`: by default the stacked ensemble that an audit uses.

    The predictor reads the inputs where they are features or tiny pictures, and else the features of a warmed-up
    network. Its folds take turns over the validation samples too, so it sees more labels than other
    estimators do. Set `validation.fraction=0` to compare them on equal terms.
    """

    tolerance = 0.1
    uses_predictor = True

    logits: Tensor | None = state()

    def setup(self) -> None:
        self.matrix = torch.eye(self.context.num_classes)  # for a utilizer that looks before it is fitted

    def warm_up(self) -> WarmUp | None:
        return None if inputs_show_classes(self.context) else WarmUp()

    def after_warm_up(self) -> None:
        panel = self.context.panel(self.learner.network)
        self.matrix, self.logits = panel.transition.matrix, panel.logits

    def held_out_logits(self) -> Tensor | None:
        return self.logits
