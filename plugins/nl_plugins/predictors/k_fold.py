import attrs
import torch
from attrs.validators import ge, le

from nlcore import OutOfFold, Predictor, Task, Transition, option, stratified_folds


@attrs.define
class KFold(Predictor):
    """An audit's method trains a network in each fold. With an estimator, T is the mean of the folds' estimates.

    An audit takes it where a method or its training is named, and for other inputs that a network must learn itself.
    """

    trains_networks = True

    folds: int = option(5, "Of the cross-validation.", ge(2), le(20))

    def predict(self, task: Task) -> OutOfFold:
        assert task.train_network
        fold_of = stratified_folds(task.labels, self.folds, task.groups)
        logits, matrices, unlabelled = torch.zeros(len(fold_of), task.num_classes), [], []
        for fold in fold_of.unique():
            found = task.train_network(fold_of == fold)
            logits[fold_of == fold] = found.logits
            matrices += [found.matrix] if found.transition else []
            unlabelled += [] if found.unlabelled is None else [found.unlabelled]
        return OutOfFold(
            logits,
            Transition(torch.stack(matrices).mean(0)) if matrices else None,
            unlabelled=torch.stack(unlabelled).mean(0) if unlabelled else None,
        )
