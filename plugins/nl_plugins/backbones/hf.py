import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import attrs
import torch
from attrs.validators import ge
from torch import nn

from nl_plugins.backbones import MULTILINGUAL_ENCODER, SENTENCE_ENCODER
from nl_plugins.backbones.hf_files import ModelFiles, NotCachedError, fetching, quiet
from nl_plugins.backbones.hf_images import IMAGENET_MEAN, IMAGENET_STD, Pooled, has_class_token, probed
from nl_plugins.backbones.hf_model import built
from nl_plugins.backbones.hf_saving import HEAD, write_folder
from nl_plugins.backbones.hf_supplement import fitted_supplement
from nl_plugins.backbones.hf_text import TextEncoder, Tokens, prompt_in, text_settings, vocabulary_shares
from nl_plugins.backbones.sizes import side_for
from nl_plugins.backbones.small_cnn import require_images
from nl_plugins.inputs.text import TEXT_BYTES
from nlcore import (
    Backbone,
    Data,
    Framing,
    InputKind,
    InputSpec,
    Network,
    Samples,
    Supplement,
    UsageError,
    option,
    state,
)

_Pooled = Pooled  # the name in stored pickles
_MOST_SURVEYED, _MOST_UNKNOWN = 1000, 0.1
_LEAST_WHOLE = 2 / 3
"""Of the letters: most of a text in a vocabulary's own language is whole words, and less than half of any other."""
_PROMPTS = "config_sentence_transformers.json"


@attrs.define
class HuggingFace(Backbone):
    """A pretrained vision or text model of the transformers library: `--backbone hf:facebook/dinov2-small`.

    A folder that `save_pretrained` wrote works too, offline. A model in the hub's cache is used as it is there.
    The features are the model's pooled output, or its class token, or else the mean of its patches. Of an
    image-text model, the image tower is used. Code that comes with a model is never run.
    Size, crop, interpolation, normalisation and the channels' order are those of the model's image processor.
    Smaller pictures keep their side, from 5/8 of the model's.

    A text model is prompted, tokenised, cut short and pooled as its sentence-transformers files say, and without
    those its tokens are averaged. A projection after the pooling is left out. Frozen, its features are
    joined by topics of the texts' own tokens and pairs of tokens, and by a table's other columns.
    """

    paper = "Wolf et al., Transformers, EMNLP 2020"
    argument = "model"

    model: str = option("facebook/dinov2-small", "ORG/MODEL on the Hugging Face hub, or a folder.")
    pretrained: bool = option(True, "Start from the model's weights, and not only its architecture.")
    image_size: int | None = option(None, "The side that the model sees, rounded to whole patches.", ge(1))
    preprocess: bool = option(
        True, "Resize, crop and normalise as the model's image processor does.", formerly=False
    )
    pooling: Literal["auto", "first"] = option(
        "auto",
        "For a vision model with neither a pooled output nor a class token: auto averages the patches, and first "
        "reads the first.",
        formerly="first",
    )
    prompt: str | None = option(
        None,
        "Put before each text with a space, such as query: for e5. By default, what the model's files name.",
        formerly="",
    )
    ngrams: int = option(
        128,
        "Beside a frozen text model: up to so many features of the texts' own n-grams.",
        ge(0),
        formerly=0,
    )
    revision: str | None = state()
    """The commit on the hub that all files come from."""
    flips: bool = state(False)
    processor_found: bool | None = state()
    architecture: dict[str, Any] = state()
    """Saved with the model, which so opens without the hub."""
    text: dict[str, Any] | None = state()
    """Likewise, a text model's tokeniser and pooling."""
    processing: dict[str, Any] | None = state()
    """What a vision model's processor does, as an `InputSpec`."""
    _files: ModelFiles | None = attrs.field(init=False, default=None, repr=False, eq=False)
    _prompts_unknown: bool = attrs.field(init=False, default=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if (folder := Path(self.model).expanduser()).is_dir():
            self.model = str(folder.absolute())

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        with quiet() as transformers:
            sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 28}
            transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(folder)
        return {"model": str(folder)}

    def recipe(self) -> dict[str, object]:
        return {"train.lr": 3e-5 if self.pretrained else 1e-3}

    def _opened(self) -> ModelFiles:
        if self._files is None:
            with fetching(self.model):
                self._files = ModelFiles(self.model, self.revision)
            self.revision = self._files.revision
        return self._files

    def _json(self, name: str) -> Any:
        with fetching(self.model):
            return self._opened().json(name)

    def _config(self) -> Any:
        with fetching(self.model) as transformers:
            return self._opened().load(transformers.AutoConfig)

    def _read_text_model(self) -> dict[str, Any]:
        if self.text:
            return self.text
        config = self._config()
        if not hasattr(config, "vocab_size"):
            raise UsageError(f"{self.model} is no text model. Choose one such as hf:{SENTENCE_ENCODER}.")
        # The published file has settings such as rope_theta under the names that earlier versions know.
        self.architecture = self._json("config.json") | self._as_json(config)
        with fetching(self.model):
            with torch.device("meta"):
                outline = built(self.architecture)
            self.text = text_settings(outline, self._opened().tokeniser(), self._json, self._prompt())
        return self.text

    def _as_json(self, config: Any) -> dict[str, Any]:
        settings: dict[str, Any] = json.loads(config.to_json_string(use_diff=False))
        return settings | {"_name_or_path": self.model}

    def _prompt(self) -> str:
        if self.prompt is not None:  # --set drops a space at the end
            return self.prompt.rstrip(" ") + " " if self.prompt else ""
        if not self._json("modules.json"):
            return ""
        try:
            return prompt_in(self._json(_PROMPTS))
        except NotCachedError:  # the first release did not fetch this file, and its caches must work offline
            self._prompts_unknown = True
            return ""

    def notes_on(self, samples: Samples) -> Iterator[str]:
        if samples.kind.name == "images" and self.pretrained and not self._has_processor():
            yield (
                f"{self.model} has no preprocessor_config.json, so its size is a guess, pictures are stretched, and "
                "ImageNet's normalisation is used. Save its image processor beside it."
            )
        if samples.kind.name != "text":
            return
        settings = self._read_text_model()
        if prompt := settings.get("prompt"):
            yield f"Each text is read after the prompt '{prompt}'. Change it with --set hf.prompt=TEXT."
        if self._prompts_unknown:
            yield (
                f"{_PROMPTS} of {self.model} is not cached and cannot be fetched, so texts get no prompt. If the "
                "model has one, run once with a connection, or give it with --set hf.prompt=TEXT."
            )
        tokens, cut = Tokens(settings, samples.shape), 0
        for stored in map(samples.read, torch.arange(len(samples)).split(4096)):
            cut += sum(
                bool(each.overflowing or full)
                for each, full in zip(tokens(stored), stored[:, TEXT_BYTES - 1], strict=True)
            )
        if cut:
            yield (
                f"{cut:,} of {len(samples):,} texts are cut short: the model reads their first {settings['tokens']:,} "
                f"tokens, from at most {TEXT_BYTES:,} bytes."
            )
        if (unknown := self._vocabulary_shares(samples)[1]) > _MOST_UNKNOWN:
            yield (
                f"{unknown:.0%} of the texts' letters are in words that {self.model} cannot read. Name a model for "
                f"their language, such as the multilingual hf:{MULTILINGUAL_ENCODER}."
            )

    def _vocabulary_shares(self, samples: Samples) -> tuple[float, float]:
        stored = samples.read(torch.arange(0, len(samples), 1 + len(samples) // _MOST_SURVEYED))
        return vocabulary_shares(self._read_text_model(), (str(samples.kind.shown(row)) for row in stored))

    def understands(self, samples: Samples) -> bool:
        return samples.kind.name != "text" or self._vocabulary_shares(samples)[0] >= _LEAST_WHOLE

    def supplement(self, module: nn.Module, samples: Samples) -> Supplement | None:
        if not isinstance(module, TextEncoder) or not (self.ngrams or samples.shape[0] > TEXT_BYTES):
            return None
        return fitted_supplement(module, samples, self.ngrams)

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        if InputKind.of(shape).name == "text":
            self._read_text_model()
            return InputSpec(shape, mean=[0], std=[1])
        require_images(shape, f"hf:{self.model}")
        if shape[0] not in (1, 3):
            raise UsageError(f"{self.model} takes images of 1 or 3 channels, not {shape[0]}.")
        native = self._read_vision_model()
        side = self.image_size or side_for(
            shape, native.shape[1], native.framing.crop if native.framing else 1
        )
        patch = _side(self.architecture.get("patch_size", 1))
        side = patch * max(1, round(side / patch))
        return attrs.evolve(native, shape=(3, side, side))

    def _read_vision_model(self) -> InputSpec:
        if self.processing is None:
            config = self._config()
            config = getattr(config, "vision_config", config)
            if not hasattr(config, "num_channels"):
                raise UsageError(
                    f"{self.model} is no vision model. Choose one such as hf:facebook/dinov2-small."
                )
            self.processing = attrs.asdict(self._by_its_processor() or self._guessed(config))
            self.architecture = self._as_json(config)
            # ViT-MAE would hide most of each picture.
            if self.preprocess and "mask_ratio" in self.architecture:
                self.architecture["mask_ratio"] = 0.0
        spec = self.processing
        framing = Framing(**spec["framing"]) if spec["framing"] else None
        return InputSpec(tuple(spec["shape"]), mean=spec["mean"], std=spec["std"], framing=framing)

    def _has_processor(self) -> bool:
        if (
            self.processor_found is None and not self.architecture
        ):  # a saved model must not need its folder again
            self.processor_found = bool(
                self._json("preprocessor_config.json")
                or self._json("processor_config.json").get("image_processor")
            )
        return self.processor_found is not False

    def _by_its_processor(self) -> InputSpec | None:
        if not (self.preprocess and self._has_processor()):
            return None
        with fetching(self.model) as transformers:
            spec, self.flips = probed(self._opened().load(transformers.AutoImageProcessor))
        return spec

    def _guessed(self, config: Any) -> InputSpec:
        given = self._json("preprocessor_config.json")
        # DINOv2 has room for 518 px, and is used at 224.
        own = 224 if self.preprocess and "dinov2" in config.model_type else getattr(config, "image_size", 224)
        side = _side(given.get("crop_size") or given.get("size") or own)
        return InputSpec(
            (3, side, side),
            mean=given.get("image_mean", IMAGENET_MEAN),
            std=given.get("image_std", IMAGENET_STD),
        )

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        with fetching(self.model):
            model = built(self.architecture)
        if self.text:
            return TextEncoder(model, self.text, shape)
        return Pooled(model, self.flips, self.pooling == "auto" and not has_class_token(model))

    def load_weights(self, module: nn.Module) -> None:
        if not self.pretrained:
            return
        model: Any = module.get_submodule("model")
        with fetching(self.model):
            trained, report = self._opened().load(type(model), config=model.config, output_loading_info=True)
        needed, loaded = model.state_dict(), trained.state_dict()
        absent = sorted(needed.keys() & set(report["missing_keys"]))
        if missing := [key for key in absent if "mask_token" not in key]:
            raise UsageError(
                f"The weights of {self.model} lack {len(missing)} tensors, such as {missing[0]}, which would "
                "stay random. Download the model again, or choose another."
            )
        # No patch is masked here. Left random, a mask token would change the checksum of the weights.
        loaded |= {key: torch.zeros_like(needed[key]) for key in absent}
        model.load_state_dict({key: loaded[key] for key in needed})

    def classifier(self, network: Network) -> nn.Module:
        raise UsageError("For a transformers model, write a folder with nlcore.export(run, out=FOLDER).")

    def write_native(self, network: Network, out: Path) -> list[str]:
        if out.suffix.lower() in (".safetensors", ".pt", ".pth"):
            raise UsageError(f"A transformers model is a folder, so leave {out.suffix} out of --out.")
        write_folder(network, self.model, self._opened(), bool(self.text), bool(self.processor_found), out)
        features = "its pooled output or first token"
        if self.text:
            unit = ", at unit length" if self.text["normalise"] else ""
            features = f"its tokens, pooled by {' and '.join(self.text['pooling'])}{unit}"
        elif getattr(network.backbone, "_averages", False):
            features = "the mean of its tokens"
        return [
            f"AutoModel.from_pretrained opens it. {HEAD} has the linear layer that gives logits from {features}."
        ]


def _side(size: Any) -> int:
    if isinstance(size, dict):
        size = [side for side in size.values() if side]
    return int(min(size) if isinstance(size, list | tuple) else size)
