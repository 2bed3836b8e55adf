from .batch import Batch, Output, UnseenBatch
from .context import Context
from .data import Data, Samples, ids_of, select
from .errors import TrainingError, UsageError, suggestion
from .hooks import (
    API_VERSION,
    ENTRY_POINT_GROUP,
    FILE_HOOKS,
    HOOKS,
    Registration,
    Specifications,
    hookimpl,
)
from .inputs import FEATURES, IMAGES
from .inputs.kind import DEFINED, InputKind, Shape, shaped
from .labels import MOST_CLASSES, Labels, encode_labels
from .methods import Estimator, Learner, Method, Strategy, Utilizer
from .network import Encoder, InputSpec, KeepsLayout, Model, Network, evaluating
from .options import option, part, state
from .panel import MOST_CLASSES_FOR_PANEL, Panel
from .plugin import Plugin
from .sources import Backbone, DataSource, Noise, NoiseModel, RowsOfT, Unlabelled
from .stage import Epoch, Optimiser, Stage, Trainable, WarmUp
from .transition import CachedColumns, Transition, fault_of

__all__ = [
    "API_VERSION", "DEFINED", "ENTRY_POINT_GROUP", "FEATURES", "FILE_HOOKS", "HOOKS", "IMAGES",
    "MOST_CLASSES", "Backbone", "Batch", "CachedColumns", "Context", "Data", "DataSource", "Encoder", "Epoch",
    "Estimator", "InputKind", "InputSpec", "KeepsLayout", "Labels", "Learner", "Method", "Model", "Network",
    "Noise", "NoiseModel", "Optimiser", "Output", "Plugin", "Registration", "RowsOfT", "Samples", "Shape",
    "Specifications", "Stage", "Strategy", "Trainable", "TrainingError", "Transition", "Unlabelled", "UnseenBatch",
    "UsageError", "Utilizer", "WarmUp", "encode_labels", "evaluating", "fault_of", "hookimpl", "ids_of",
    "MOST_CLASSES_FOR_PANEL", "Panel", "option", "part", "select", "shaped", "state", "suggestion",
]  # fmt: skip
