from .api.answers import Answers, Consensus
from .api.batch import Batch, Output
from .api.context import Context
from .api.data import Data
from .api.detectors import Detector, Finding, Inspection
from .api.errors import TrainingError, UsageError, suggestion
from .api.fitted import FittedModel, Supplement
from .api.folds import independent_rows, stratified_folds
from .api.framing import Framing
from .api.hooks import Registration, hookimpl
from .api.input_kind import InputKind
from .api.labels import Labels
from .api.members import Folds, Member
from .api.methods import Estimator, Learner, Strategy, Utilizer
from .api.mixture import Mixture
from .api.network import InputSpec, Network
from .api.options import option, part, parts, state
from .api.out_of_fold import OutOfFold
from .api.panel import Panel
from .api.per_sample import PerSample
from .api.predictors import Predictor, Task
from .api.samples import Samples
from .api.sources import Backbone, DataSource, Noise, NoiseModel, Suspect, Unlabelled
from .api.sparse_scores import (
    SparseScores,
    collect_logits,
    fits_whole,
    row_chunks,
    rows_that_fit,
    zero_logits,
)
from .api.stage import Epoch, Optimiser, Stage, Trainable, WarmUp
from .api.transition import Transition
from .apps.audit.findings import Audit
from .apps.audit.workflow import audit
from .apps.bench.workflow import Comparison, bench
from .apps.classifier import NoisyLabelClassifier
from .apps.own_loop.monitor import LabelMonitor
from .apps.own_loop.robust_loss import RobustLoss, loss
from .apps.own_loop.transition import estimate_transition
from .io import Table
from .runs import Prediction, apply, export, load, plan, predict, resume, run
from .store import Plan, Result

__all__ = [
    "Answers", "Audit", "Backbone", "Batch", "Comparison", "Consensus", "Context", "Data", "DataSource",
    "Detector", "Epoch", "Estimator", "Finding", "FittedModel", "Folds", "Framing", "InputKind", "InputSpec",
    "Inspection", "Labels", "Learner", "Member", "Mixture", "Network", "Noise", "NoiseModel",
    "NoisyLabelClassifier", "Optimiser", "OutOfFold", "Output", "Panel", "PerSample", "Plan", "Prediction",
    "Predictor", "Registration", "Result", "Samples", "Stage", "Strategy", "Table", "Task", "Trainable",
    "TrainingError", "Transition", "Unlabelled", "UsageError", "Utilizer", "WarmUp", "apply", "audit",
    "bench", "export", "hookimpl", "load", "option", "part", "parts", "plan", "predict", "resume", "run",
    "Supplement", "state", "stratified_folds", "suggestion", "SparseScores", "collect_logits", "fits_whole",
    "independent_rows", "row_chunks", "rows_that_fit", "zero_logits", "LabelMonitor", "RobustLoss",
    "estimate_transition", "loss", "Suspect",
]  # fmt: skip
