"""The one place where a flag is declared. The commands, Python's keywords, bench files and the docs read it."""

from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypedDict

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from torch import nn
    from torch.utils.data import Dataset

    from nlcore.api import Backbone, Data, DataSource, Estimator, NoiseModel, Predictor, Strategy, Utilizer

AnyPath = str | PathLike[str]


class Flag(NamedTuple):
    """With a `section`, it sets SECTION.NAME. With a `kind`, the option NAME of the chosen plugin of that kind."""

    panel: str
    metavar: str | None
    """What follows it on the command line. A switch has None."""
    help: str
    section: str | None = None
    kind: str | None = None
    bench: bool = False
    """Whether `nl bench` takes it too."""
    repeats: bool = False


# fmt: off
class Reading(TypedDict, total=False):
    """The flags of every command that reads data. None is the same as leaving one out."""

    data_dir: Annotated[AnyPath | None, Flag(
        "Data", "DIR", "Where a named data set's files are, or a CSV's images.", kind="data", bench=True)]
    input_column: Annotated["str | Sequence[str] | None", Flag(
        "Data", "C", "A column to learn from; repeat it for more. Default: all but label, id and split.",
        kind="data", bench=True, repeats=True)]
    id_column: Annotated[str | None, Flag("Data", "C", "The samples' ids. Default: id.", kind="data", bench=True)]
    skip_broken: Annotated[bool | None, Flag("Data", None, "Leave out images that cannot be read.", kind="data")]
    set: Annotated["Mapping[str, object] | None", Flag(
        "Run", "KEY=VALUE", "Any setting or option, as in train.lr=0.01.", bench=True)]


class Computing(Reading, total=False):
    """The flags of every command that runs a network."""

    device: Annotated[str | None, Flag(
        "Training", "D", "cpu, cuda, cuda:N or mps. Default: a GPU, if there is one.", bench=True)]


class Labelling(Reading, total=False):
    """The flags of every command that reads labels."""

    label_column: Annotated["str | Sequence[str] | None", Flag(
        "Data", "C", "The column of labels, or a,b,c for one each annotator. Default: label.", kind="data", bench=True,
        repeats=True)]
    unlabelled: Annotated[str | int | None, Flag(
        "Data", "VALUE", "Samples with this label, or a blank one, have none.", "run", bench=True)]
    labels: Annotated["AnyPath | Sequence[AnyPath] | None", Flag(
        "Data", "FILE", "Reviewed labels, as a CSV of id,label. Repeat it for more; the later file wins.", "run",
        repeats=True)]


class Learning(Labelling, Computing, total=False):
    """The flags of an audit, which a run has too."""

    clean_column: Annotated[str | None, Flag(
        "Data", "C", "Right labels, only ever used for scoring.", kind="data", bench=True)]
    annotator_column: Annotated[str | None, Flag(
        "Data", "C", "Who gave the label, where each answer has a row.", kind="data", bench=True)]
    group_column: Annotated[str | None, Flag(
        "Data", "C", "Rows with one value, such as a patient's, stay in one fold and split.", kind="data", bench=True)]
    time_column: Annotated[str | None, Flag(
        "Data", "C", "Dates or numbers that order the rows. The latest are held out.", kind="data", bench=True)]
    image_size: Annotated[int | None, Flag("Data", "N", "Resize images to this side.", "data")]
    estimator: Annotated["str | Estimator | None", Flag("Method", "E", "How T is estimated.", "run")]
    utilizer: Annotated["str | Utilizer | None", Flag("Method", "U", "How T and the labels become a loss.", "run")]
    predictor: Annotated["str | Predictor | None", Flag(
        "Method", "P", "Gives out-of-fold predictions, on which the list of wrong labels then rests.", "run")]
    backbone: Annotated["str | Backbone | nn.Module | None", Flag(
        "Method", "B", "One that list-plugins names, or a model such as resnet34. Default: by the inputs.", "run",
        bench=True)]
    seed: Annotated[int | None, Flag("Training", "N", "Fixes the noise, the split and every draw. Default: 0.", "run")]
    out: Annotated[AnyPath | None, Flag("Run", "DIR", "The folder to write. The command's default: runs/DATE-TIME.")]


class Arguments(Learning, total=False):
    """The flags of a run."""

    data: Annotated["AnyPath | DataSource | Data | Dataset[Any] | None", Flag(
        "Data", "NAME|PATH", "A data set or a path. Default: a small example, with noise.", "run", bench=True)]
    noise: Annotated["str | NoiseModel | None", Flag("Data", "NAME:RATE", "Noise to add.", "run", bench=True)]
    weight_column: Annotated[str | None, Flag(
        "Data", "C", "How much each row counts in training. The model is then a network.", kind="data")]
    class_weight: Annotated["str | Mapping[Any, float] | None", Flag(
        "Method", "W", "balanced, or as in yes=10,no=1: how much a miss of each class costs.", "run", bench=True)]
    revise: Annotated[bool | None, Flag("Method", None, "Add a last stage that revises T.", "run")]
    strategy: Annotated["str | Strategy | None", Flag("Method", "S", "Which networks train on which samples.", "run")]
    as_published: Annotated[bool | None, Flag(
        "Method", None, "Every named method in the form that made its published figures.", "run", bench=True)]
    pretrained: Annotated[bool | None, Flag("Method", None, "Start from downloaded weights.", kind="backbone")]
    freeze: Annotated[bool | None, Flag("Method", None, "Train only a head, on a pretrained backbone.", "run")]
    epochs: Annotated[int | None, Flag(
        "Training", "N", "Of the main stage. Default: by the data's size.", "train", bench=True)]
    warmup_epochs: Annotated[int | None, Flag(
        "Training", "N", "Default: what the method asks for.", "train", bench=True)]
    batch_size: Annotated[int | None, Flag("Training", "N", "Over all processes together.", "train")]
    lr: Annotated[float | None, Flag("Training", "X", "The peak learning rate.", "train")]
    precision: Annotated[str | None, Flag("Training", "P", "auto, fp32, bf16 or fp16.", "train")]
    preset: Annotated[str | None, Flag("Run", "NAME", "A paper's protocol, as list-plugins names it.")]
    config: Annotated[AnyPath | None, Flag("Run", "FILE", "Settings in TOML, such as a run's config.toml.")]
# fmt: on


def flags_of(keywords: type) -> dict[str, Flag]:
    return {name: annotation.__metadata__[0] for name, annotation in keywords.__annotations__.items()}


FLAGS = flags_of(Arguments)


def require_keywords(given: "Mapping[str, object]", known: type) -> None:
    if unknown := given.keys() - flags_of(known).keys():
        raise TypeError(f"Unexpected keyword argument '{min(unknown)}'.")
