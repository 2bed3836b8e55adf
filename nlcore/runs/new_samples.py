"""Reads samples that a finished model is to be shown."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from nlcore.api import FEATURES, IMAGES, DataSource, Samples, Unlabelled, UsageError
from nlcore.config import Request, as_list_if_column, choose_plugin, refuse_unused_sections
from nlcore.engine import Observer
from nlcore.store import ModelFile


def new_samples(arguments: Mapping[str, Any], saved: ModelFile, observer: Observer) -> Samples:
    shape, data = saved.input_shape, as_list_if_column(arguments["data"])
    if isinstance(data, np.ndarray | torch.Tensor | list):
        read = Unlabelled(data)
    elif hasattr(data, "to_list") and not hasattr(data, "column_names"):  # such as a column of pandas
        read = Unlabelled(data.to_list())
    else:
        source = choose_plugin(request := Request.of(arguments), DataSource)
        refuse_unused_sections(request, [*source.with_parts()])
        if saved.reading:
            source.plugin.reading = saved.reading
        read = source.plugin.unlabelled(shape, saved.columns)
    for note in read.notes:
        observer.noted(note)
    for warning in read.warnings:
        observer.warned(warning)
    # Features and images show which they are, so that a mix-up of the two can be named.
    kind = None if shape.kind.name in (FEATURES, IMAGES) else shape.kind
    samples = Samples(read.inputs, np.zeros(len(read.inputs), np.int64), ids=read.ids, kind=kind)
    if (wanted := shape.kind.in_words(shape)) != (given := samples.kind.in_words(samples.shape)):
        raise UsageError(
            f"The model takes {wanted}, but these are {given}. Prepare them as the training data was."
        )
    return samples
