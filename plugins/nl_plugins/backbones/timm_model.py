import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, cast

import attrs
import timm
from attrs.validators import ge
from huggingface_hub import try_to_load_from_cache
from timm.data.config import resolve_data_config
from timm.models import ResNet, load_state_dict
from torch import nn

from nl_plugins.backbones.hf_files import refusal_if_gated
from nl_plugins.backbones.sizes import side_for
from nl_plugins.backbones.small_cnn import require_images
from nlcore import Backbone, Framing, InputSpec, Network, UsageError, option, state

_STRIDE = 32
_SMALL_STEMS = ("small", "unpadded")


@attrs.define
class Timm(Backbone):
    """Any timm model, by its own name: `--backbone resnet34`.

    Pretrained weights bring their own size, crop, interpolation and normalisation, and grey images are repeated
    to three channels. Smaller pictures keep their side, from 5/8 of the model's, rounded up to a multiple of 32.
    A model of a fixed size gets that size, or is rebuilt for `--image-size`.
    """

    paper = "Wightman, PyTorch Image Models"
    argument = "model"

    model: str = option("resnet18", "The model's name in timm, with or without a tag for its weights.")
    pretrained: bool = option(False, "Start from weights downloaded from the Hugging Face hub.")
    stem: Literal["auto", "small", "unpadded", "native"] = option(
        "auto",
        "small gives a ResNet a 3 x 3 stride-1 stem without max-pool; auto does so when it trains from "
        "scratch on at most 64 px. unpadded is small without padding, as in the BLTM and MEIDTM codes.",
    )
    init: Literal["timm", "he", "torch"] = option(
        "timm",
        "A ResNet's first weights. he is timm's with no BatchNorm at 0, as torchvision's; torch is each layer's own.",
    )
    weights: Path | None = option(
        None, "A file with the model's weights, in place of a download. It implies --pretrained."
    )
    image_size: int | None = option(None, "The side that the model sees.", ge(1))
    preprocess: bool = option(True, "Resize and crop as the weights' own configuration says.", formerly=False)
    revision: str | None = state()
    """The commit on the hub that the weights come from."""
    _shape: tuple[int, ...] = attrs.field(init=False, default=(3, 224, 224), repr=False, eq=False)
    """Of the last module that was built."""

    def __attrs_post_init__(self) -> None:
        self.pretrained |= self.weights is not None
        if not self.accepts(self.model):
            raise ValueError(f"there is no model '{self.model}'; timm.list_models() names them")
        if self.pretrained and self.stem in _SMALL_STEMS:
            raise ValueError("a small stem has no pretrained weights; leave out --pretrained or timm.stem")

    @classmethod
    def accepts(cls, text: str) -> bool:
        return ":" not in text and timm.is_model(text)

    @classmethod
    def known_names(cls) -> Iterable[str]:
        return timm.list_models()

    def recipe(self) -> dict[str, object]:
        return {"train.lr": 3e-4 if self.pretrained else 1e-3}

    def _weights_config(self) -> Any:
        try:
            return timm.get_pretrained_cfg(self.model)
        except RuntimeError as error:
            raise UsageError(f"{error} timm.list_pretrained() names the tags.") from None

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        require_images(shape, self.model)
        config, asked = self._weights_config(), self.image_size if self.preprocess else None
        if config and config.fixed_input_size:
            shape = (shape[0], *((asked, asked) if asked else config.input_size[1:]))
        if not self.pretrained:
            return InputSpec(shape)
        if not (config and (config.has_weights or self.weights)):
            raise UsageError(f"timm has no pretrained weights for {self.model}. Leave out --pretrained.")
        if shape[0] not in (1, 3):
            raise UsageError(
                f"Pretrained weights take 1 or 3 channels, not {shape[0]}. Leave out --pretrained."
            )
        if not self.preprocess:
            return InputSpec((3, max(64, shape[1]), max(64, shape[2])), mean=config.mean, std=config.std)
        own = resolve_data_config(pretrained_cfg=config.to_dict())
        framing = Framing(
            min(1, own["crop_pct"]),
            own["crop_mode"] != "center",
            "bilinear" if own["interpolation"] == "bilinear" else "bicubic",
        )
        native = own["input_size"][1]
        side = asked or min(native, _STRIDE * math.ceil(side_for(shape, native, framing.crop) / _STRIDE))
        size = shape[1:] if config.fixed_input_size else (side, side)
        return InputSpec((3, *size), mean=own["mean"], std=own["std"], framing=framing)

    def _created(self, shape: tuple[int, ...], **keywords: Any) -> nn.Module:
        config = self._weights_config()
        if config and config.fixed_input_size and tuple(shape[1:]) != tuple(config.input_size[1:]):
            keywords["img_size"] = tuple(shape[1:])
        return timm.create_model(self.model, in_chans=shape[0], **{"num_classes": 0, **keywords})

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        try:
            model, self._shape = self._created(shape), shape
        except (TypeError, AssertionError, ValueError, RuntimeError) as error:
            raise UsageError(
                f"{self.model} cannot be built for {shape[1]} px ({error}). Leave out --image-size."
            ) from error
        tiny = self.stem == "auto" and not self.pretrained and max(shape[1:]) <= 64
        if isinstance(model, ResNet) and (tiny or self.stem in _SMALL_STEMS):
            width = len(model.get_parameter("bn1.weight"))
            model.add_module(
                "conv1", nn.Conv2d(shape[0], width, 3, padding=int(self.stem != "unpadded"), bias=False)
            )
            model.add_module("maxpool", nn.Identity())
        elif self.stem in _SMALL_STEMS:
            raise UsageError(
                f"timm.stem={self.stem} is for ResNets, and {self.model} is none. Use --image-size."
            )
        if self.init != "timm" and isinstance(model, ResNet):
            for layer in model.modules():
                if isinstance(layer, nn.BatchNorm2d) or (
                    self.init == "torch" and isinstance(layer, nn.Conv2d)
                ):
                    layer.reset_parameters()
        return model

    def _with_weights(self, **source: Any) -> nn.Module:
        return self._created(self._shape, pretrained=True, pretrained_cfg_overlay=source)

    def _from_the_hub(self) -> nn.Module:
        """Of the run's own commit, or else of the cached one, for which the hub is not asked."""
        repository = self._weights_config().hf_hub_id
        if revision := self.revision or self._cached_revision():
            with suppress(OSError):  # the main branch may have the same weights, as their checksum will show
                trained = self._with_weights(hf_hub_id=f"{repository}@{revision}")
                self.revision = revision
                return trained
        trained = self._with_weights()
        self.revision = self._cached_revision()
        return trained

    def _cached_revision(self) -> str | None:
        config = self._weights_config()
        if not config.hf_hub_id:
            return None
        names = (
            "model.safetensors",
            "open_clip_model.safetensors",
            config.hf_hub_filename or "pytorch_model.bin",
        )
        for name in names:
            if isinstance(path := try_to_load_from_cache(config.hf_hub_id, name), str):
                return Path(path).parents[name.count("/")].name
        return None

    def load_weights(self, module: nn.Module) -> None:
        if not self.pretrained:
            return
        try:
            stored = load_state_dict(str(self.weights)).keys() if self.weights else None
            trained = (
                self._with_weights(file=str(self.weights), custom_load=False)
                if self.weights
                else self._from_the_hub()
            )
        except Exception as error:  # the hub client, its HTTP library and timm each raise their own
            remedy = (
                f"Check that {self.weights} holds that model's state dict"
                if self.weights
                else "Check the connection to huggingface.co, give a file as --set timm.weights=FILE, or leave out "
                "--pretrained to train from scratch"
            )
            raise refusal_if_gated(self._weights_config().hf_hub_id, error) or UsageError(
                f"Cannot get the pretrained weights of {self.model} ({type(error).__name__}). {remedy}."
            ) from error
        # timm passes over missing tensors once the classifier is dropped.
        if stored is not None and (missing := sorted(dict(module.named_parameters()).keys() - stored)):
            raise UsageError(
                f"{self.weights} lacks {len(missing)} tensors of {self.model}, such as {missing[0]}, which would stay "
                "random. Name the model that it was saved from."
            )
        module.load_state_dict(trained.state_dict())

    def classifier(self, network: Network) -> nn.Module:
        """With the input size and the normalisation that it trained with in its `pretrained_cfg`."""
        model: Any = self._created(network.shape, num_classes=network.head.out_features)
        last = model.get_classifier()
        names = [name for name, layer in model.named_modules() if layer is last]
        tensors = network.backbone.state_dict()
        tensors |= {
            f"{name}.{key}": each for name in names for key, each in network.head.state_dict().items()
        }
        try:
            model.load_state_dict(tensors)
        except RuntimeError:
            raise UsageError(
                f"This {self.model} has a stem or a head that timm's own lacks. Export it as .onnx or, for a ResNet, "
                "train with --set timm.stem=native."
            ) from None
        model.pretrained_cfg = model.default_cfg = model.pretrained_cfg | {
            "input_size": tuple(network.shape),
            **{name: tuple(getattr(network, name).flatten().tolist()) for name in ("mean", "std")},
        }
        return cast(nn.Module, model)

    def write_native(self, network: Network, out: Path) -> list[str]:
        super().write_native(network, out)
        channels, height, width = network.shape
        mean, std = (
            [round(value, 5) for value in each.flatten().tolist()] for each in (network.mean, network.std)
        )
        return [
            f"It is the state dict of timm.create_model('{self.model}', num_classes={network.head.out_features}, "
            f"in_chans={channels}), for pictures of {height} x {width} in [0, 1], less {mean} and divided by {std}."
        ]
