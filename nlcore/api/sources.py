"""The interfaces that supply a run: data, noise and the backbone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from nlcore.api.answers import Answers
from nlcore.api.data import Data
from nlcore.api.errors import UsageError
from nlcore.api.fitted import Supplement
from nlcore.api.input_kind import TEXT, InputKind
from nlcore.api.limits import require_samples
from nlcore.api.memory import BYTES_A_SAMPLE, require_memory
from nlcore.api.network import InputSpec, Network
from nlcore.api.plugin import Plugin
from nlcore.api.samples import Samples

Changes = Mapping[str, str | None]
"""By the id of a sample in its split: its new class, or None if it is left out."""
RowsOfT = Callable[[Tensor, Tensor], Tensor]


@attrs.define
class DataSource(Plugin):
    """A name or a path to samples.

    `--data-dir`, `--skip-broken`, `--image-size` and the flags that name columns set its options of those names.
    An audit of outside probabilities sets `labels_only`, if there is such an option.
    """

    kind: ClassVar[str] = "data"

    reading: Mapping[str, Any] | None = attrs.field(init=False, default=None, repr=False, eq=False)
    """In `unlabelled`: the `Data.reading` of the data that the model trained on."""
    no_label: str | None = attrs.field(init=False, default=None, repr=False, eq=False)
    """In `load`: the value of `--unlabelled`, for `Labels.read`. A class of that name is taken out afterwards."""
    spec_for: Callable[[tuple[int, ...]], InputSpec | None] | None = attrs.field(
        init=False, default=None, repr=False, eq=False
    )
    """In `load`: what a pretrained backbone will want of images of this shape, so that files are resized once."""
    purpose: Literal["model", "audit", "noise"] = attrs.field(
        init=False, default="model", repr=False, eq=False
    )
    """In `load`: the labels will train a model, or be audited, or get planted noise and so must decide nothing."""
    encodes_text: Callable[[], bool] = attrs.field(init=False, default=bool, repr=False, eq=False)
    """In `load`: whether texts would go to a frozen encoder, which also takes a table's other columns."""

    @staticmethod
    def require_count(samples: int) -> None:
        """Refuses more samples than nl takes. Call it as soon as their number is known."""
        require_samples(samples)

    @staticmethod
    def require_room(samples: int, input_bytes: int) -> None:
        """Refuses data on which no job would fit into memory. Call it before the inputs are read."""
        require_memory(
            input_bytes + BYTES_A_SAMPLE * samples,
            f"A job on these {samples:,} samples",
            "Use a part, or save the inputs as an .npy file of float16 or float32, which stays on disk.",
        )

    def load(self) -> Data:
        """Raise `UsageError` for anything that the user can put right."""
        raise NotImplementedError

    def unlabelled(self, shape: tuple[int, ...], columns: Sequence[str] | None) -> "Unlabelled":
        """What `nl predict` classifies; by default the test split, if there is one.

        `shape`, (C, H, W) or (D,), and the features' names are those of the data that the model trained on.
        """
        data = self.load()
        samples = data.test or data.train
        return Unlabelled(samples.inputs, samples.ids)

    def write_corrected(self, train: Changes, test: Changes, out: Path) -> None:
        """For `nl apply`: a copy of the files at `out`, which does not exist yet, with these changes and no others."""
        raise UsageError("This data cannot be written back. Train on it with `nl run --labels`.")

    def files_for_review(self, suspects: Iterable["Suspect"]) -> Mapping[str, str]:
        """Further files for an audit's folder, by name: the flagged samples in a labelling tool's own form."""
        return {}

    def reviews_in(self, path: Path) -> Any:
        """If this file of `--labels` is in that tool's form: a `Table` with the columns `id` and `label`."""
        return None


@attrs.frozen
class Suspect:
    """A flagged sample."""

    id: str
    label: str
    suggested_label: str
    p_wrong: float
    confidence: float
    """The chance that the suggested label is right."""


@attrs.frozen(eq=False)
class Unlabelled:
    """Inputs and ids as `Samples` takes them, and notes as in `Data`."""

    inputs: Any
    ids: Sequence[str] | None = None
    notes: Sequence[str] = attrs.field(default=(), kw_only=True)
    warnings: Sequence[str] = attrs.field(default=(), kw_only=True)
    """Of inputs that are unlike the training data's, so that the answers may be wrong."""


@attrs.frozen(eq=False)
class Noise:
    """Corrupted labels, and the truth about them."""

    labels: Tensor
    truth: Tensor | RowsOfT | None = None
    """T as (K, K). For T(x): a function of (rows of the data, a class for each) that gives those
    samples' rows of T as (n, K). None has T counted from the labels."""
    rate: float | None = None
    """The share of labels that was meant to change. A method that reads it is marked as an oracle."""
    answers: Answers | None = attrs.field(default=None, kw_only=True)
    """Of simulated annotators. `labels` is then their majority."""
    inputs: Any = attrs.field(default=None, kw_only=True)
    """All the training inputs, as `Samples` takes them, if it has replaced some."""
    foreign: Tensor | None = attrs.field(default=None, kw_only=True)
    """(N,): a mask of the samples that are of no class, and so wrong under any label. T is of the others."""

    @staticmethod
    def drawn(truth: Tensor | RowsOfT, clean: Tensor) -> "Noise":
        """Draw each sample's label from its clean class's row of T."""
        labels, kept = [], 0.0
        for rows in torch.arange(len(clean)).split(8192):
            chances = truth[clean[rows]] if isinstance(truth, Tensor) else truth(rows, clean[rows])
            labels.append(torch.multinomial(chances, 1).squeeze(1))
            kept += float(chances.gather(1, clean[rows, None]).double().sum())
        return Noise(torch.cat(labels), truth, round(1 - kept / len(clean), 6))


@attrs.define
class NoiseModel(Plugin):
    """Corrupts clean labels, once a run."""

    kind: ClassVar[str] = "noise"
    gives_answers: ClassVar[bool] = False
    """Whether it simulates several annotators, whose consensus then takes its prior from the run's predictor."""

    def corrupt(self, data: Data) -> Noise:
        """Corrupt `data.train.labels`. Draw from torch's global generator, which the run has seeded."""
        raise NotImplementedError


@attrs.define
class Backbone(Plugin):
    """Inputs to features; the engine adds the linear head.

    `--pretrained` and `--image-size` set its options of those names. JSON values in its `state` fields are saved
    with the model, and are back in place when `build` is called to open it, and when a run is resumed. One named
    `revision` goes into the run's record.
    """

    kind: ClassVar[str] = "backbone"

    def input_spec(self, shape: tuple[int, ...]) -> InputSpec:
        """What to make of inputs of this shape, whose kind `InputKind.of` tells. Raise `UsageError` to refuse them."""
        if InputKind.of(shape).name == TEXT:
            raise UsageError(
                f"The backbone {type(self).__name__} takes no text. Leave out --backbone, or name a text model."
            )
        return InputSpec(shape)

    def understands(self, samples: Samples) -> bool:
        """Whether it suits these samples, as a text encoder does those of its own language. A default is asked."""
        return True

    def supplement(self, module: nn.Module, samples: Samples) -> Supplement | None:
        """With `--freeze`: further features, fitted to these inputs and not to their labels. `module` is `build`'s."""
        return None

    def notes_on(self, samples: Samples) -> Iterable[str]:
        """What the user should know about how it takes these samples, such as how many are cut short."""
        return ()

    def build(self, shape: tuple[int, ...]) -> nn.Module:
        """A module with random weights that maps (B, *shape) to (B, D); `shape` is the input spec's."""
        raise NotImplementedError

    def load_weights(self, module: nn.Module) -> None:
        """Put pretrained weights into what `build` gave. Not called when a saved model is opened."""

    def classifier(self, network: Network) -> nn.Module:
        """For `Result.native_model`: a trained network as its library's own model, with the head inside."""
        raise UsageError(
            "This backbone has no classifier of its own. Use the run's model, or export it as .onnx."
        )

    def write_native(self, network: Network, out: Path) -> list[str]:
        """For `nl export` to anything but ONNX. By default, the state dict of `classifier`. It gives notes."""
        tensors = {name: each.contiguous() for name, each in self.classifier(network).state_dict().items()}
        if out.suffix.lower() == ".safetensors":
            save_file(tensors, out)
        elif out.suffix.lower() in (".pt", ".pth"):
            torch.save(tensors, out)
        else:
            raise UsageError(
                f"--out {out.name} must end in .onnx or, for a state dict, in .safetensors or .pt."
            )
        return []
