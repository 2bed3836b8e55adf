"""Run folders, checkpoints, model files and caches. Every released format opens here."""

from nlcore.store.audit_folder import AuditFolder, Part
from nlcore.store.checkpoint import Checkpoint, Origin, Progress
from nlcore.store.creating import created
from nlcore.store.estimator_file import EstimatorFile
from nlcore.store.feature_cache import FeatureCache, digests
from nlcore.store.folder import (
    ANNOTATORS,
    CONFIG,
    CONSENSUS,
    ESTIMATOR,
    FINDINGS,
    ISSUES,
    MODEL,
    RANDOM_CHECK,
    REPORT,
    SUGGESTIONS,
    TEST_ISSUES,
    FileInUse,
    RunFolder,
)
from nlcore.store.model_file import ModelFile
from nlcore.store.portable import from_stored, to_stored, weights_checksum
from nlcore.store.results import Plan, Result, shareable, without_folders
from nlcore.store.snapshot import Owners, Snapshot, capture
from nlcore.store.tensor_file import read_tensors, write_tensors
from nlcore.store.versions import versions
