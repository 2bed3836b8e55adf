import attrs
from torch import Tensor

from nl_plugins.estimators.anchor import SingleAnchor
from nlcore import Transition


@attrs.define
class DualT(SingleAnchor):
    """T = A @ C. A is the anchor-point estimate; C counts the noisy labels of each predicted class.

    A class that is never predicted gets an identity row in C, where the released codes leave zeros.
    With well-separated classes both factors come close to T, so the method overestimates the noise.
    """

    paper = "Yao, Liu, Han, Gong, Deng, Niu and Sugiyama, NeurIPS 2020"
    tolerance = 0.36  # T @ T is 0.35 from the contract's planted T

    def estimate(self, p: Tensor, labels: Tensor) -> Tensor:
        return super().estimate(p, labels) @ Transition.counted(p.argmax(1), labels, p.shape[1]).matrix
