"""The commands and their flags. Each imports its work late, so that `--help` loads no torch."""

import itertools
import os
import shlex
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nl_cli import flags, terminal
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


def _path_or_name(text: str) -> Path | str:
    return Path(text) if os.path.exists(text) else text  # noqa: PTH110


@app.command()
def run(
    data: flags.Data = None,
    data_dir: flags.DataDir = None,
    label_column: flags.LabelColumn = None,
    clean_column: flags.CleanColumn = None,
    labels: flags.Labels = None,
    skip_broken: flags.SkipBroken = False,
    noise: flags.Noise = None,
    image_size: flags.ImageSize = None,
    estimator: flags.Estimator = None,
    utilizer: flags.Utilizer = None,
    revise: flags.Revise = False,
    strategy: flags.Strategy = None,
    backbone: flags.Backbone = None,
    pretrained: flags.Pretrained = False,
    freeze: flags.Freeze = False,
    epochs: flags.Epochs = None,
    warmup_epochs: flags.WarmupEpochs = None,
    batch_size: flags.BatchSize = None,
    lr: flags.Lr = None,
    precision: flags.Precision = None,
    seed: flags.Seed = None,
    preset: flags.Preset = None,
    config: flags.Config = None,
    assignments: flags.Set = None,
    out: flags.Out = None,
    dry_run: flags.DryRun = False,
) -> None:
    """Train a classifier. With no method named, it uses auto, which also lists the wrong labels."""
    arguments: Arguments = {
        "data": data, "data_dir": data_dir, "label_column": label_column, "clean_column": clean_column,
        "noise": noise, "image_size": image_size, "estimator": estimator, "utilizer": utilizer,
        "revise": revise or None, "strategy": strategy, "backbone": backbone, "pretrained": pretrained or None,
        "epochs": epochs, "warmup_epochs": warmup_epochs, "batch_size": batch_size, "lr": lr,
        "precision": precision, "seed": seed, "preset": preset, "config": config, "set": _settings(assignments),
        "out": out or _new_folder(), "labels": labels, "skip_broken": skip_broken or None, "freeze": freeze or None,
    }  # fmt: skip
    from nl_cli import summaries, training
    from nlcore import workflows

    if not dry_run:
        training.train(lambda observer: workflows.start(arguments, observer))
        return
    plan = workflows.plan(**arguments)
    if training.is_first_process():
        for note in plan.notes:
            terminal.say(note)
        terminal.out.print(summaries.plan_table(plan))


@app.command()
def audit(
    path: Annotated[str, typer.Argument(help="A folder of class folders, a CSV, a Parquet file or an .npz.")],
    label_column: flags.LabelColumn = None,
    data_dir: flags.DataDir = None,
    skip_broken: flags.SkipBroken = False,
    image_size: flags.ImageSize = None,
    backbone: flags.AuditBackbone = None,
    estimator: flags.Estimator = None,
    utilizer: flags.Utilizer = None,
    probs: flags.Probs = None,
    seed: flags.Seed = None,
    assignments: flags.Set = None,
    out: flags.Out = None,
) -> None:
    """Find the wrong labels, and write a page on which to review them."""
    arguments: Arguments = {
        "data": _path_or_name(path), "label_column": label_column, "data_dir": data_dir,
        "skip_broken": skip_broken or None, "image_size": image_size, "backbone": backbone,
        "estimator": estimator, "utilizer": utilizer, "seed": seed, "set": _settings(assignments),
        "out": out or _new_folder(),
    }  # fmt: skip
    from nl_cli import summaries, training
    from nlcore.auditing.workflow import examine

    summaries.show_audit(
        training.watched(lambda observer: examine(arguments, probs, observer)), path, arguments
    )


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run's folder.")],
    path: Annotated[
        str, typer.Argument(help="An image, a folder of images, a CSV, a Parquet file or an .npz.")
    ],
    out: flags.Predictions = None,
    data_dir: flags.DataDir = None,
    skip_broken: flags.SkipBroken = False,
    assignments: flags.Set = None,
) -> None:
    """Classify new samples with a run's model."""
    arguments: Arguments = {
        "data": _path_or_name(path), "data_dir": data_dir, "skip_broken": skip_broken or None,
        "set": _settings(assignments), "out": out,
    }  # fmt: skip
    from nl_cli import summaries, training
    from nlcore.prediction import classify

    summaries.show_prediction(training.watched(lambda observer: classify(folder, arguments, observer)), out)


@app.command()
def resume(folder: Annotated[Path, typer.Argument(metavar="DIR", help="The run's folder.")]) -> None:
    """Go on with an interrupted run, from its last checkpoint."""
    from nl_cli import training
    from nlcore import workflows

    training.train(lambda observer: workflows.carry_on(folder, {}, observer))


@app.command()
def bench(
    source: Annotated[
        str, typer.Argument(metavar="NAME|FILE", help="A TOML file, or a bench that list-plugins names.")
    ],
    data: flags.BenchData = None,
    data_dir: flags.DataDir = None,
    label_column: flags.LabelColumn = None,
    clean_column: flags.CleanColumn = None,
    noise: flags.Noise = None,
    backbone: flags.Backbone = None,
    epochs: flags.Epochs = None,
    warmup_epochs: flags.WarmupEpochs = None,
    seeds: flags.Seeds = None,
    assignments: flags.Set = None,
    shard: flags.Shard = None,
    out: flags.BenchOut = None,
    dry_run: flags.BenchDryRun = False,
) -> None:
    """Compare methods over data, noise and seeds. Flags override the file. Exits 1 if a run failed."""
    overrides = {
        "data": data, "data_dir": data_dir, "label_column": label_column, "clean_column": clean_column,
        "noise": noise, "backbone": backbone, "epochs": epochs, "warmup_epochs": warmup_epochs, "seeds": seeds,
    }  # fmt: skip
    from nl_cli import benching

    benching.show(source, overrides | _settings(assignments), out, shard, dry_run)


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
