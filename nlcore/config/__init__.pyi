from .building import Chosen, build_plugin, choose_plugin, refuse_unused_sections
from .choosing import KINDS, Choices, choose
from .default_method import DEFAULT_ESTIMATOR, is_default
from .flags import FLAGS, AnyPath, Arguments, Flag, Learning, Reading, flags_of, require_keywords
from .registry import Entry, discover
from .request import Layer, Request, Setting, read_config
from .resolving import Config, has_weights, resolve
from .settings import SECTIONS, Settings, Train
from .values import build, options_of, refuse_unknown, storable, type_name

__all__ = [
    "FLAGS", "KINDS", "SECTIONS", "AnyPath", "Arguments", "Choices", "Chosen", "Config", "Entry", "Flag",
    "Layer", "Learning", "Reading", "Request", "Setting", "Settings", "Train", "build", "build_plugin",
    "choose", "choose_plugin", "discover", "flags_of", "has_weights", "options_of", "read_config",
    "refuse_unknown", "refuse_unused_sections", "require_keywords", "resolve", "storable", "type_name",
    "DEFAULT_ESTIMATOR", "is_default",
]  # fmt: skip
