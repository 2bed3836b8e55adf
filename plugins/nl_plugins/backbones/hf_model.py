"""Builds a transformers model, and stores its tensors so that every version of the library can load them."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from nl_plugins.backbones.hf_files import quiet

_FLOAT32 = {"dtype": "float32", "torch_dtype": "float32"}  # one setting, as versions 5 and 4 name it


def built(architecture: Mapping[str, Any]) -> Any:
    """With random weights."""
    with quiet() as transformers:
        config = transformers.AutoConfig.for_model(**copy.deepcopy({**architecture, **_FLOAT32}))
        # For a checkpoint of T5's encoder alone, AutoModel would add a decoder.
        encoder = transformers.MODEL_FOR_TEXT_ENCODING_MAPPING.get(type(config), None)
        encoder_only = encoder is not None and encoder.__name__ in (config.architectures or ())
        auto = transformers.AutoModelForTextEncoding if encoder_only else transformers.AutoModel
        model = auto.from_config(config, trust_remote_code=False).float()
    # Classification checkpoints lack the weights of a BERT-style pooler, so tokens are read instead.
    if hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None
    return model


class TransformersModule(nn.Module):
    """Holds a transformers `model`, whose tensors the library renames and splits from version to version.

    Files hold them as `save_pretrained` would write them, which is as the Hub has them and as version 4 names them.
    """

    model: Any

    def to_stored(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        import transformers

        if transformers.__version__.startswith("4."):
            return tensors
        # The step of `save_pretrained` that converts, without a copy on the disk for each checkpoint.
        from transformers.core_model_loading import revert_weight_conversion

        inner, others = _parted(tensors)
        return _joined(revert_weight_conversion(self.model, inner), others)

    def from_stored(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Takes the names of an earlier version too. What cannot be placed is left out."""
        inner, others = _parted(tensors)
        own = self.model.state_dict()
        # Version 5 dropped the one submodule that held all of CLIP's and SigLIP's tensors.
        root = next(iter(own)).partition(".")[0]
        if all(f"{root}.{name}" in own for name in inner):
            inner = {f"{root}.{name}": tensor for name, tensor in inner.items()}
        if not inner.keys() <= own.keys():
            inner = self._loaded_by_the_library(inner)
        # Tables of indices follow from the architecture, and only some versions store them.
        indices = {name: tensor for name, tensor in own.items() if not tensor.is_floating_point()}
        return _joined(indices | {name: inner[name] for name in own if name in inner}, others)

    def _loaded_by_the_library(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        with quiet(), torch.random.fork_rng(devices=[]):
            loaded, report = type(self.model).from_pretrained(
                None,
                config=self.model.config,
                state_dict={name: tensor.cpu() for name, tensor in tensors.items()},
                output_loading_info=True,
            )
        missing = set(report["missing_keys"])
        return {name: tensor for name, tensor in loaded.state_dict().items() if name not in missing}


def _parted(tensors: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The model's tensors under its own names, and those of the module around it."""
    inner = {name.removeprefix("model."): each for name, each in tensors.items() if name.startswith("model.")}
    return inner, {name: each for name, each in tensors.items() if not name.startswith("model.")}


def _joined(inner: dict[str, Tensor], others: dict[str, Tensor]) -> dict[str, Tensor]:
    return others | {f"model.{name}": tensor for name, tensor in inner.items()}
