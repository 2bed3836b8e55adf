from collections.abc import Iterable
from typing import Any, Literal

import attrs
import timm
from timm.models import ResNet
from torch import nn

from nl_plugins.backbones.small_cnn import require_images
from nlcore import Backbone, InputSpec, UsageError, option


@attrs.define
class Timm(Backbone):
    """Any timm model, by its own name: `--backbone resnet34`.

    Pretrained weights bring their own normalisation, and grey images are repeated to three channels.
    Images are resized for models of a fixed input size, and tiny ones to 64 px for pretrained weights.
    """

    paper = "Wightman, PyTorch Image Models"
    argument = "model"

    model: str = option("resnet18", "The model's name in timm, with or without a tag for its weights.")
    pretrained: bool = option(False, "Start from weights downloaded from the Hugging Face hub.")
    stem: Literal["auto", "small", "native"] = option(
        "auto",
        "small gives a ResNet a 3 x 3 stride-1 stem without max-pool; auto does so when it trains from "
        "scratch on at most 64 px.",
    )

    def __attrs_post_init__(self) -> None:
        if not self.accepts(self.model):
            raise ValueError(f"there is no model '{self.model}'; timm.list_models() names them")
        if self.pretrained and self.stem == "small":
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
        config = self._weights_config()
        if config and config.fixed_input_size:
            shape = (shape[0], *config.input_size[1:])
        if not self.pretrained:
            return InputSpec(shape)
        if not (config and config.has_weights):
            raise UsageError(f"timm has no pretrained weights for {self.model}. Leave out --pretrained.")
        if shape[0] not in (1, 3):
            raise UsageError(
                f"Pretrained weights take 1 or 3 channels, not {shape[0]}. Leave out --pretrained."
            )
        return InputSpec((3, max(64, shape[1]), max(64, shape[2])), mean=config.mean, std=config.std)

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        model: nn.Module = timm.create_model(self.model, num_classes=0, in_chans=shape[0])
        tiny = self.stem == "auto" and not self.pretrained and max(shape[1:]) <= 64
        if isinstance(model, ResNet) and (tiny or self.stem == "small"):
            width = len(model.get_parameter("bn1.weight"))
            model.add_module("conv1", nn.Conv2d(shape[0], width, 3, padding=1, bias=False))
            model.add_module("maxpool", nn.Identity())
        elif self.stem == "small":
            raise UsageError(f"timm.stem=small is for ResNets, and {self.model} is none. Use --image-size.")
        return model

    def load_weights(self, module: nn.Module) -> None:
        if not self.pretrained:
            return
        try:
            trained = timm.create_model(self.model, pretrained=True, num_classes=0)
        except Exception as error:  # the hub client, its HTTP library and timm each raise their own
            raise UsageError(
                f"Cannot get the pretrained weights of {self.model} ({type(error).__name__}). Check the "
                "connection to huggingface.co, or leave out --pretrained to train from scratch."
            ) from error
        module.load_state_dict(trained.state_dict())
