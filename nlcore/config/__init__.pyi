from .building import Chosen, build_plugin, built_predictor, choose_plugin, refuse_unused_sections
from .choosing import KINDS, Choices, choose, predictor_for
from .flags import (
    FLAGS,
    AnyPath,
    Arguments,
    Computing,
    Flag,
    Labelling,
    Learning,
    Reading,
    flags_of,
    require_keywords,
)
from .implied import is_pretrained
from .objects import as_list_if_column, is_frame
from .published import MARK, changes_of, marked
from .request import Layer, Request, Setting, read_config
from .resolving import (
    Config,
    an_audit_freezes,
    backbone_note,
    encodes_text,
    expected_spec,
    has_weights,
    leaves_the_network_open,
    resolve,
)
from .screening import screen
from .settings import SECTIONS, Settings, Train
from .values import build, options_of, refuse_unknown, storable, type_name

__all__ = [
    "AnyPath", "Arguments", "Choices", "Chosen", "Computing", "Config", "FLAGS", "Flag", "KINDS", "Labelling",
    "Layer", "Learning", "MARK", "Reading", "Request", "SECTIONS", "Setting", "Settings", "Train", "an_audit_freezes",
    "build", "build_plugin", "built_predictor", "choose", "choose_plugin", "encodes_text", "expected_spec", "flags_of",
    "has_weights", "is_frame", "changes_of", "marked", "is_pretrained", "leaves_the_network_open", "options_of",
    "backbone_note", "predictor_for", "read_config", "refuse_unknown",
    "refuse_unused_sections", "require_keywords", "resolve", "screen", "storable", "type_name",
    "as_list_if_column",
]  # fmt: skip
