"""Kinds of input: the interface, and the three that inputs are taken for where no kind is declared."""

from nlcore.api.inputs.features import Features
from nlcore.api.inputs.images import Images
from nlcore.api.inputs.text import Text

FEATURES, IMAGES, TEXT = Features(), Images(), Text()
