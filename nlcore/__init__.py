"""Train classifiers on wrong labels.

The names in `__all__`, and those of `nlcore.testing`, are the public interface; submodules are not.
They load on first use, so that `import nlcore` does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nlcore.auditing.findings import Audit
    from nlcore.auditing.workflow import audit
    from nlcore.batch import Batch, Output
    from nlcore.benching.workflow import Comparison, bench
    from nlcore.classifier import NoisyLabelClassifier
    from nlcore.context import Context
    from nlcore.data import Data, Samples
    from nlcore.errors import TrainingError, UsageError, suggestion
    from nlcore.hooks import Registration, hookimpl
    from nlcore.learner import Learner
    from nlcore.methods import Estimator, Strategy, Utilizer
    from nlcore.network import InputSpec, Network
    from nlcore.options import option, part, state
    from nlcore.prediction import Prediction, predict
    from nlcore.results import Plan, Result
    from nlcore.sources import Backbone, DataSource, Noise, NoiseModel, Unlabelled
    from nlcore.stage import Epoch, Optimiser, Stage, Trainable, WarmUp
    from nlcore.table import Table
    from nlcore.transition import Transition
    from nlcore.workflows import load, plan, resume, run

_HOMES = {
    "auditing.findings": ("Audit",),
    "auditing.workflow": ("audit",),
    "batch": ("Batch", "Output"),
    "benching.workflow": ("Comparison", "bench"),
    "classifier": ("NoisyLabelClassifier",),
    "context": ("Context",),
    "data": ("Data", "Samples"),
    "errors": ("TrainingError", "UsageError", "suggestion"),
    "hooks": ("Registration", "hookimpl"),
    "learner": ("Learner",),
    "methods": ("Estimator", "Strategy", "Utilizer"),
    "network": ("InputSpec", "Network"),
    "options": ("option", "part", "state"),
    "prediction": ("Prediction", "predict"),
    "results": ("Plan", "Result"),
    "sources": ("Backbone", "DataSource", "Noise", "NoiseModel", "Unlabelled"),
    "table": ("Table",),
    "stage": ("Epoch", "Optimiser", "Stage", "Trainable", "WarmUp"),
    "transition": ("Transition",),
    "workflows": ("load", "plan", "resume", "run"),
}

__all__ = [
    "Audit", "Backbone", "Batch", "Comparison", "Context", "Data", "DataSource", "Epoch", "Estimator",
    "InputSpec", "Learner", "Network", "Noise", "NoiseModel", "NoisyLabelClassifier", "Optimiser", "Output", "Plan",
    "Prediction", "Registration", "Result", "Samples", "Stage", "Strategy", "Table", "Trainable",
    "TrainingError", "Transition", "Unlabelled", "UsageError", "Utilizer", "WarmUp", "audit", "bench",
    "hookimpl", "load", "option", "part", "plan", "predict", "resume", "run", "state", "suggestion",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"nlcore.{module}"), name)
        raise AttributeError(f"module 'nlcore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
