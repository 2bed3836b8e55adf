import attrs

from nlcore import OutOfFold, Predictor, Task, UsageError


@attrs.define
class GivenProbs(Predictor):
    """Takes the inputs for another model's out-of-fold probabilities of the labels. `nl audit --probs` uses it."""

    def predict(self, task: Task) -> OutOfFold:
        q = task.inputs
        if q.shape[1] != task.num_classes or (q < 0).any():
            raise UsageError("These inputs are no probabilities of the classes. Give those with --probs.")
        return OutOfFold(q.log(), unlabelled=None if task.unlabelled is None else task.unlabelled.log())
