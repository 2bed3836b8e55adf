from .answers import Answers
from .batch import Batch, Output, Strength, UnseenBatch
from .context import Context
from .data import (
    Data,
    before_review,
    filled,
    given_labels,
    ids_of_test,
    labelled_rows,
)
from .detectors import Detector, Finding, Inspection
from .errors import TrainingError, UsageError, suggestion
from .framing import Framing
from .hooks import (
    API_VERSION,
    ENTRY_POINT_GROUP,
    FILE_HOOKS,
    HOOKS,
    Registration,
    Specifications,
    hookimpl,
)
from .input_kind import DEFINED, FEATURES, IMAGES, TEXT, InputKind, Shape, shaped
from .labels import MOST_CLASSES, NO_LABEL, Labels, class_name, encode_labels, names_none
from .limits import MOST_BYTES, MOST_ROWS, require_lines, require_samples
from .methods import Estimator, Learner, Method, Strategy, Utilizer
from .mixture import Mixture
from .network import Encoder, InputSpec, KeepsLayout, Model, Network, evaluating
from .options import option, part, state
from .panel import MOST_CLASSES_FOR_PANEL, Panel
from .per_sample import PerSample, descend
from .plugin import Plugin
from .registry import Entry, discover
from .samples import Samples, ids_of, select
from .sources import Backbone, DataSource, Noise, NoiseModel, RowsOfT, Unlabelled
from .stage import Epoch, Optimiser, Stage, Trainable, WarmUp
from .transition import CachedColumns, Transition, fault_of

__all__ = [
    "API_VERSION", "Answers", "Backbone", "Batch", "CachedColumns", "Context", "DEFINED", "Data",
    "DataSource", "Detector", "ENTRY_POINT_GROUP", "Encoder", "Epoch", "Estimator", "FEATURES", "FILE_HOOKS",
    "Finding", "Framing", "HOOKS", "IMAGES", "InputKind", "InputSpec", "Inspection", "KeepsLayout", "Labels",
    "Learner", "MOST_BYTES", "MOST_CLASSES", "MOST_CLASSES_FOR_PANEL", "MOST_ROWS", "Method", "Mixture",
    "Model", "NO_LABEL", "Network", "Noise", "NoiseModel", "Optimiser", "Output", "Panel", "PerSample",
    "Plugin", "Registration", "RowsOfT", "Samples", "Shape", "Specifications", "Stage", "Strategy",
    "Strength", "TEXT", "Trainable", "TrainingError", "Transition", "Unlabelled", "UnseenBatch", "UsageError",
    "Utilizer", "WarmUp", "Entry", "discover", "before_review", "class_name", "descend", "encode_labels",
    "evaluating",
    "fault_of", "filled", "given_labels", "hookimpl", "ids_of", "ids_of_test", "labelled_rows", "names_none",
    "option", "part", "require_lines", "require_samples", "select", "shaped", "state", "suggestion",
]  # fmt: skip
