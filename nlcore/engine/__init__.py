"""The one training loop. It alone knows Accelerate, devices and ranks."""

from nlcore.engine.calibrating import calibration_of, with_class_weights
from nlcore.engine.consensus import consensus_of, logits_of_all, with_consensus
from nlcore.engine.context import TRUE_T
from nlcore.engine.dynamics import Dynamics
from nlcore.engine.footprint import peak_bytes
from nlcore.engine.frozen import FeatureExtractor, FrozenNetwork
from nlcore.engine.hardware import Hardware, apart_from_any_launcher, is_launched, seed_of
from nlcore.engine.inspection import DataInspection
from nlcore.engine.job import MAIN_STAGE, WARM_UP, Job
from nlcore.engine.logbook import at_the_kept_epoch
from nlcore.engine.loop import Loop
from nlcore.engine.memory import keep_freed_memory
from nlcore.engine.metrics import OF_AN_EPOCH, SCORES, SELECTION, f1_of
from nlcore.engine.networks import attach
from nlcore.engine.observer import Observer, Silent
from nlcore.engine.offline import NeedsDownload, offline
from nlcore.engine.predicting import JobPredictor, Predictions, completed, predict_out_of_fold
from nlcore.engine.preparing import Prepared, load_data, prepare
from nlcore.engine.quantities import quantity_warnings
from nlcore.engine.recorder import Recorder
from nlcore.engine.scoring import Estimate, Scorer
from nlcore.engine.splits import checksum_of, corrupted, some_inputs, spread
from nlcore.engine.stores import open_store
from nlcore.engine.trackers import require_trackers
from nlcore.engine.warm_up import SharedWarmUp
