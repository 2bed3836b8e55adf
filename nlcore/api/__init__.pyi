from .answers import Answers, Consensus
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
from .fitted import FittedModel, FittedNetwork, Supplement
from .folds import groups_of, independent_rows, merged_groups, numbered, stratified_folds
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
from .members import Folds, Member
from .memory import BYTES_A_SAMPLE, memory_limit, require_memory
from .methods import Estimator, Learner, Method, Strategy, Utilizer, with_parts
from .mixture import Mixture
from .network import Calibration, Encoder, InputSpec, KeepsLayout, Model, Network, evaluating
from .options import option, part, parts, state
from .out_of_fold import OutOfFold
from .panel import Panel
from .per_sample import PerSample, descend, descend_along
from .plugin import Plugin
from .predictors import Predictor, Task
from .registry import Entry, discover
from .samples import Samples, ids_of, select
from .sources import Backbone, DataSource, Noise, NoiseModel, RowsOfT, Suspect, Unlabelled
from .sparse_scores import (
    SparseScores,
    collect_logits,
    fits_whole,
    row_chunks,
    rows_that_fit,
    table_bytes,
    zero_logits,
)
from .stage import Epoch, Optimiser, Stage, Trainable, WarmUp
from .transition import CachedColumns, Transition, fault_of

__all__ = [
    "API_VERSION", "Answers", "Backbone", "Batch", "CachedColumns", "Consensus", "Context", "DEFINED", "Data",
    "DataSource", "Detector", "ENTRY_POINT_GROUP", "Encoder", "Entry", "Epoch", "Estimator", "FEATURES",
    "FILE_HOOKS", "Finding", "FittedModel", "FittedNetwork", "Folds", "Framing", "HOOKS", "IMAGES",
    "InputKind", "InputSpec", "Inspection", "KeepsLayout", "Labels", "Learner", "MOST_BYTES", "MOST_CLASSES",
    "MOST_ROWS", "Member", "Method", "Mixture", "Model", "NO_LABEL", "Network", "Noise", "NoiseModel",
    "Optimiser", "OutOfFold", "Output", "Panel", "PerSample", "Plugin", "Predictor", "Registration",
    "RowsOfT", "Samples", "Shape", "Specifications", "Stage", "Strategy", "Strength", "TEXT", "Task",
    "Trainable", "TrainingError", "Transition", "Unlabelled", "UnseenBatch", "UsageError", "Utilizer",
    "WarmUp", "before_review", "class_name", "descend", "discover", "encode_labels", "evaluating", "fault_of",
    "filled", "given_labels", "groups_of", "hookimpl", "ids_of", "ids_of_test", "labelled_rows", "names_none",
    "Calibration", "Supplement", "independent_rows", "merged_groups",
    "numbered", "option", "part", "parts", "require_lines", "require_samples", "select", "shaped", "state",
    "stratified_folds", "suggestion", "SparseScores", "collect_logits", "fits_whole", "row_chunks",
    "rows_that_fit", "table_bytes", "zero_logits", "BYTES_A_SAMPLE", "memory_limit", "require_memory",
    "descend_along", "with_parts", "Suspect",
]  # fmt: skip
