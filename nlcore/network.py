"""Where stored pickles of `NoisyLabelClassifier` look for its model's classes."""

from nlcore.api import KeepsLayout, Model, Network

__all__ = ["KeepsLayout", "Model", "Network"]
