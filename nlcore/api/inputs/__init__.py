"""Kinds of input: the interface, and the two that arrays are taken for where no kind is declared."""

from nlcore.api.inputs.features import Features
from nlcore.api.inputs.images import Images

FEATURES, IMAGES = Features(), Images()
