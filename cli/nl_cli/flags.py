"""The flags that the commands take, each declared once."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(panel: str, help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


Data = Annotated[
    str | None, _flag("Data", "A data set or a path. Default: digits, with noise.", metavar="NAME|PATH")
]
BenchData = Annotated[str | None, _flag("Data", "A data set or a path.", metavar="NAME|PATH")]
DataDir = Annotated[
    Path | None, _flag("Data", "Where a named data set's files are, or a CSV's images.", metavar="DIR")
]
LabelColumn = Annotated[str | None, _flag("Data", "The column of labels. Default: label.", metavar="C")]
CleanColumn = Annotated[str | None, _flag("Data", "Right labels, only ever used for scoring.", metavar="C")]
Labels = Annotated[Path | None, _flag("Data", "A CSV of id,label that overrides labels.", metavar="FILE")]
SkipBroken = Annotated[bool, _flag("Data", "Leave out images that cannot be read.", "--skip-broken")]
Noise = Annotated[str | None, _flag("Data", "Noise to add, such as symmetric:0.2.", metavar="NAME:RATE")]
ImageSize = Annotated[int | None, _flag("Data", "Resize images to this side.", metavar="N")]
Estimator = Annotated[
    str | None, _flag("Method", "How T is estimated. Alone, it implies forward.", metavar="E")
]
Utilizer = Annotated[str | None, _flag("Method", "The loss. If it needs T, it implies dual-t.", metavar="U")]
Revise = Annotated[bool, _flag("Method", "Add a last stage that revises T.", "--revise")]
Strategy = Annotated[str | None, _flag("Method", "Which networks train on which samples.", metavar="S")]
Backbone = Annotated[
    str | None, _flag("Method", "small-cnn, mlp, linear, a timm model or hf:ORG/MODEL.", metavar="B")
]
AuditBackbone = Annotated[
    str | None, _flag("Method", "Default for images: frozen hf:facebook/dinov2-small.", metavar="B")
]
Probs = Annotated[
    Path | None, _flag("Method", "Another model's held-out probabilities: CSV or .npy.", metavar="FILE")
]
Pretrained = Annotated[bool, _flag("Method", "Start from downloaded weights.", "--pretrained")]
Freeze = Annotated[
    bool, _flag("Method", "Train only a head, on a pretrained backbone's features.", "--freeze")
]
Epochs = Annotated[
    int | None, _flag("Training", "Of the main stage. Default: by the data's size.", metavar="N")
]
WarmupEpochs = Annotated[int | None, _flag("Training", "Default: what the method asks for.", metavar="N")]
BatchSize = Annotated[int | None, _flag("Training", "Over all processes together.", metavar="N")]
Lr = Annotated[float | None, _flag("Training", "The peak learning rate.", metavar="X")]
Precision = Annotated[str | None, _flag("Training", "auto, fp32, bf16 or fp16.", metavar="P")]
Seed = Annotated[int | None, _flag("Training", "Default: 0.", metavar="N")]
Preset = Annotated[str | None, _flag("Run", "A paper's protocol: rent, bltm or meidtm.", metavar="NAME")]
Config = Annotated[
    Path | None, _flag("Run", "Settings in TOML, such as a run's config.toml.", metavar="FILE")
]
Out = Annotated[Path | None, _flag("Run", "The folder to write. Default: runs/DATE-TIME.", metavar="DIR")]
Predictions = Annotated[
    Path | None, _flag("Run", "The CSV to write. Default: standard output.", metavar="FILE.csv")
]
Seeds = Annotated[int | None, _flag("Training", "Run the seeds 0 to N - 1.", metavar="N")]
Shard = Annotated[str | None, _flag("Run", "Run only part I of N, as in a job array.", metavar="I/N")]
BenchOut = Annotated[
    Path | None, _flag("Run", "The folder to write, or to go on with. Default: runs/NAME.", metavar="DIR")
]
BenchDryRun = Annotated[bool, _flag("Run", "Count the runs, estimate their time, and stop.", "--dry-run")]
DryRun = Annotated[bool, _flag("Run", "Show the plan, with its time and memory, and stop.", "--dry-run")]
Set = Annotated[
    list[str] | None, _flag("Run", "Any option, as in dws.alpha=0.5.", "--set", metavar="KEY=VALUE")
]
