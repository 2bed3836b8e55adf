"""`run`, `resume`, `plan`, `load` and `predict`: put a job together, train it, store it and open it."""

from nlcore.runs.applying import apply
from nlcore.runs.arrays import group_numbers, is_mixed, joined
from nlcore.runs.backbone_trial import with_quick_backbone
from nlcore.runs.error_scores import FEWEST_TO_SCORE, ErrorScores
from nlcore.runs.exporting import export
from nlcore.runs.label_report import LabelReport
from nlcore.runs.loading import load
from nlcore.runs.new_samples import new_samples
from nlcore.runs.outside import from_model, from_probabilities, inputs_and_model
from nlcore.runs.prediction import Prediction, as_csv, classified, classify, predict, predicted
from nlcore.runs.random_check import accuracy_interval, noise_rate_interval, random_check_columns
from nlcore.runs.run_labels import training_logits
from nlcore.runs.starting import assemble, plan, resume, run, train_interrupted, train_new
from nlcore.runs.training import train
from nlcore.store import versions
