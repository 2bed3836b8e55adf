"""The commands and their flags. Each imports its work late, so that `--help` loads no torch."""

import itertools
import shlex
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nl_cli import terminal
from nlcore.errors import UsageError
from nlcore.hooks import HOOKS

if TYPE_CHECKING:
    from nlcore.request import Arguments

app = typer.Typer(
    help="Train classifiers on wrong labels. Start with: nl run",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _flag(panel: str, help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def _settings(assignments: list[str] | None) -> dict[str, object]:
    settings: dict[str, object] = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment} has no value. Write it as in --set dws.alpha=0.5.")
        settings[key.strip()] = value.strip()
    return settings


def _new_folder() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (stamp if count == 1 else f"{stamp}-{count}" for count in itertools.count(1))
    return next(Path("runs", name) for name in names if not Path("runs", name).exists())


@app.command()
def run(
    data: Annotated[
        str | None, _flag("Data", "A data set or a path. Default: digits, with noise.", metavar="NAME|PATH")
    ] = None,
    data_dir: Annotated[
        Path | None, _flag("Data", "Where a named data set's files are, or go.", metavar="DIR")
    ] = None,
    label_column: Annotated[
        str | None, _flag("Data", "The labels to train on. Default: label.", metavar="C")
    ] = None,
    clean_column: Annotated[
        str | None, _flag("Data", "Right labels, only ever used for scoring.", metavar="C")
    ] = None,
    noise: Annotated[
        str | None, _flag("Data", "Noise to add, such as symmetric:0.2.", metavar="NAME:RATE")
    ] = None,
    image_size: Annotated[int | None, _flag("Data", "Resize images to this side.", metavar="N")] = None,
    estimator: Annotated[
        str | None, _flag("Method", "How T is estimated. Alone, it implies forward.", metavar="E")
    ] = None,
    utilizer: Annotated[
        str | None, _flag("Method", "The loss. If it needs T, it implies dual-t.", metavar="U")
    ] = None,
    revise: Annotated[bool, _flag("Method", "Add a last stage that revises T.", "--revise")] = False,
    strategy: Annotated[
        str | None, _flag("Method", "Which networks train on which samples.", metavar="S")
    ] = None,
    backbone: Annotated[
        str | None, _flag("Method", "small-cnn, mlp, linear or any timm model.", metavar="B")
    ] = None,
    pretrained: Annotated[bool, _flag("Method", "Start from downloaded weights.", "--pretrained")] = False,
    epochs: Annotated[
        int | None, _flag("Training", "Of the main stage. Default: by the data's size.", metavar="N")
    ] = None,
    warmup_epochs: Annotated[
        int | None, _flag("Training", "Default: what the method asks for.", metavar="N")
    ] = None,
    batch_size: Annotated[int | None, _flag("Training", "Over all processes together.", metavar="N")] = None,
    lr: Annotated[float | None, _flag("Training", "The peak learning rate.", metavar="X")] = None,
    precision: Annotated[str | None, _flag("Training", "auto, fp32, bf16 or fp16.", metavar="P")] = None,
    seed: Annotated[int | None, _flag("Training", "Default: 0.", metavar="N")] = None,
    config: Annotated[
        Path | None, _flag("Run", "Settings in TOML, such as a run's config.toml.", metavar="FILE")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        _flag(
            "Run", "Any option, as in dws.alpha=0.5 or train.schedule=cosine.", "--set", metavar="KEY=VALUE"
        ),
    ] = None,
    out: Annotated[
        Path | None, _flag("Run", "The run's folder. Default: runs/DATE-TIME.", metavar="DIR")
    ] = None,
    dry_run: Annotated[
        bool, _flag("Run", "Show the plan, with its time and memory, and stop.", "--dry-run")
    ] = False,
) -> None:
    """Train a classifier. With no method named, it uses dual-t with rent."""
    arguments: Arguments = {
        "data": data, "data_dir": data_dir, "label_column": label_column, "clean_column": clean_column,
        "noise": noise, "image_size": image_size, "estimator": estimator, "utilizer": utilizer,
        "revise": revise or None, "strategy": strategy, "backbone": backbone, "pretrained": pretrained or None,
        "epochs": epochs, "warmup_epochs": warmup_epochs, "batch_size": batch_size, "lr": lr,
        "precision": precision, "seed": seed, "config": config, "set": _settings(assignments),
        "out": out or _new_folder(),
    }  # fmt: skip
    from nl_cli import display, training
    from nlcore import workflows

    if not dry_run:
        training.train(lambda observer: workflows.start(arguments, observer))
        return
    plan = workflows.plan(**arguments)
    if training.is_first_process():
        for note in plan.notes:
            terminal.say(note)
        terminal.out.print(display.plan_table(plan))


@app.command()
def resume(folder: Annotated[Path, typer.Argument(metavar="DIR", help="The run's folder.")]) -> None:
    """Go on with an interrupted run, from its last checkpoint."""
    from nl_cli import training
    from nlcore import workflows

    training.train(lambda observer: workflows.carry_on(folder, {}, observer))


@app.command()
def list_plugins(
    name: Annotated[str | None, typer.Argument(help="Show this plugin's paper and options.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the installed plugins, or describe one."""
    from nl_cli import listing

    if name:
        listing.show(name, as_json)
    else:
        listing.list_all(as_json)


@app.command()
def check_plugin(
    name: Annotated[str, typer.Argument(help="A plugin, as `nl run` would name it.")],
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="An option to check it with.")
    ] = None,
) -> None:
    """Put a plugin through the contract tests. Exits 1 if it fails one."""
    from nlcore.testing import check

    options = {key.rpartition(".")[2]: value for key, value in _settings(assignments).items()}
    counts: Counter[str] = Counter()
    for outcome in check(name, options=options):
        counts[outcome.status] += 1
        style = {"passed": "green", "failed": "bold red", "skipped": "yellow"}[outcome.status]
        line = f"{outcome.check}: {outcome.message}" if outcome.message else outcome.check
        terminal.out.print(terminal.text(f"{outcome.status:<7}", style), terminal.text(line), soft_wrap=True)
    terminal.out.print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    raise typer.Exit(1 if counts["failed"] else 0)


@app.command()
def new_plugin(
    name: Annotated[str, typer.Argument(help="The method's name, such as my-loss.")],
    kind: Annotated[str, typer.Option(help=f"One of: {', '.join(HOOKS)}.")] = "estimator",
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the package into.")] = Path(),
) -> None:
    """Write the installable package nl-plugin-NAME, with a working method and its test."""
    from nl_cli.scaffold import write_package

    package = write_package(name, kind, out)
    steps = f"pip install -e {shlex.quote(str(package.absolute()))}\n  nl check-plugin {name}"
    terminal.out.print(terminal.text(f"Wrote {package}. Next:\n  {steps}"), soft_wrap=True)


def main() -> None:
    try:
        app(prog_name="nl")
    except UsageError as error:
        terminal.say(str(error), "Error", "bold red")
        raise SystemExit(2) from None
