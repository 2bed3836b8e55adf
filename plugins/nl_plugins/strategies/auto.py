import attrs
import torch
from attrs.validators import ge, gt, lt
from torch import Tensor
from torch.nn.functional import cross_entropy

from nlcore import Batch, Epoch, Stage, Strategy, Trainable, Transition, option, state

_RAREST_SHARE = 0.25


@attrs.define
class Auto(Strategy):
    """Trains towards each sample's posterior, which is proportional to p_k(x) T[k, y], as in EM.

    A first stage trains on the labels. Before each later epoch, T is counted from the network's predictions
    against the labels, and the posterior becomes the target. p is sharpened for that, most at first, when it
    still describes the noisy labels. Rare labels are repeated, so that their classes are not voted away.
    """

    utilizer = "unused"

    start: float = option(1.0, "The first stage's length, as a share of the main stage's.", gt(0))
    sharpening: float = option(2.0, "The power of p in the posterior; one more the first time.", gt(0))
    dropout: float | None = option(
        None, "The share of D features that each batch goes without: D / 800, up to 0.5.", ge(0), lt(1)
    )
    targets: Tensor = state()

    def stages_before(self) -> list[Stage]:
        network = self.learners[0].network
        stage = Stage(
            name="labels",
            epochs=self.context.share_of_epochs(self.start),
            trains=[Trainable(network)],
            samples=lambda epoch: self.choose_samples(torch.arange(len(self.context.labels))),
            loss=lambda batch: cross_entropy(self._logits(batch), batch.labels),
            scored=[network],
        )
        return [stage]

    def choose_samples(self, ids: Tensor) -> Tensor:
        labels = self.context.labels[ids].to(ids.device)
        counts = labels.bincount()
        repeats = (_RAREST_SHARE * len(ids) / counts.count_nonzero() / counts.clamp_min(1)).ceil().long()
        return ids.repeat_interleave(repeats[labels])

    def before_epoch(self, epoch: Epoch) -> None:
        labels, logits = self.context.labels, self.context.predict(self.learners[0].network)
        transition = Transition.counted(logits.argmax(1), labels, self.context.num_classes)
        power = self.sharpening + (epoch.index == 0)
        self.targets = (power * logits + transition.column(labels).clamp_min(1e-9).log()).softmax(1)

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(self._logits(batch), self.targets[batch.ids])

    def _logits(self, batch: Batch) -> Tensor:
        inputs, network = batch.inputs, self.learners[0].network
        if inputs.ndim == 2:
            # Many features make wrong labels easy to memorise. Among few, each may be the one that matters.
            share = min(0.5, inputs.shape[1] / 800) if self.dropout is None else self.dropout
            kept = torch.rand(inputs.shape[1], device=inputs.device) >= share
            inputs = torch.lerp(network.mean, inputs, kept / (1 - share))
        return network(inputs).logits
