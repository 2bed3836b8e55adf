import attrs
import torch

from nlcore import OutOfFold, Predictor, Task


@attrs.define
class DynamicsPredictor(Predictor):
    """One network trains on all samples, and the running mean of its predictions stands in for out-of-fold ones.

    It takes a fifth of `k-fold`'s trainings. That is sound for a method that memorises few labels, so an audit takes it
    only where the default method trains from scratch on many pictures. Copies with one wrong label can vouch for each
    other.
    """

    trains_networks = True

    def predict(self, task: Task) -> OutOfFold:
        assert task.train_network
        return task.train_network(torch.zeros(len(task.labels), dtype=torch.bool))
