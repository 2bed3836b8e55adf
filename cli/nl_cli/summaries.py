"""What a command prints about its plan and its outcome."""

import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from rich.table import Table

from nl_cli.terminal import duration, facts, out, print_csv, text
from nlcore import Audit, Data, InputKind, Plan, Prediction, Result
from nlcore.api import discover
from nlcore.config import FLAGS, marked
from nlcore.runs import as_csv
from nlcore.store import (
    ANNOTATORS,
    CONSENSUS,
    FINDINGS,
    ISSUES,
    REPORT,
    SUGGESTIONS,
    TEST_ISSUES,
)

_HOW_TO_COUNT = (
    "flags assume that confident predictions are right, so there may be more or fewer. For an interval, decide on 100 "
    "samples of the page's list 'Random check'"
)


def plan_table(plan: Plan) -> Table:
    run, train, inputs = (plan.config[section] for section in ("run", "train", "data"))
    counts = ", ".join(f"{count:,} {split}" for split, count in plan.samples.items() if count)
    kind = InputKind.of(plan.input_shape)
    shape = "text" if kind.name == "text" else " x ".join(map(str, plan.input_shape))
    wrong = "" if plan.noise_rate is None else f"; {plan.noise_rate:.1%} of the labels are wrong"
    parts = [
        f"{kind} {marked(run[kind], plan.changes)}"
        for kind in ("estimator", "utilizer", "strategy", "predictor")
        if run[kind] != "none"
    ]
    training = [f"{train['algorithm']}, lr {train['lr']:g}, {train['schedule']}, batch {train['batch_size']}"]
    training += [
        words for name, words in (("shift", f"shift {inputs['shift']}"), ("flip", "flip")) if inputs[name]
    ]
    rows = [
        ("Data", run["data"]),
        ("Samples", f"{counts}; {len(plan.classes):,} classes; inputs of {shape}"),
        ("Classes", ", ".join(plan.classes[:20]) + (", ..." if len(plan.classes) > 20 else "")),
        ("Noise", ("none added" if run["noise"] == "none" else run["noise"]) + wrong),
        ("Method", ", ".join(parts) + _oracle_mark(plan.oracles)),
        (
            "Backbone",
            run["backbone"].removeprefix("timm:")
            + (f", frozen, under {run['head']}" if run["freeze"] else ""),
        ),
        ("Epochs", ", ".join(f"{name} {epochs}" for name, epochs in plan.stages)),
        ("Training", ", ".join(training) + f", seed {run['seed']}"),
        (
            "Hardware",
            f"{plan.device}, {train['precision']}"
            + (f", {plan.processes} processes" if plan.processes > 1 else ""),
        ),
    ]
    if plan.seconds is not None and plan.memory is not None:
        rows += [("Time", f"about {duration(plan.seconds)}"), ("Memory", f"about {plan.memory / 1e9:.1f} GB")]
    return facts(rows)


def show_audit_plan(data: Data, memory: int) -> None:
    counts = f"{len(data.train):,}" + (f", and {len(data.test):,} for testing" if data.test else "")
    rows = [
        ("Samples", counts),
        ("Classes", f"{len(data.classes):,}"),
        ("Memory", f"about {memory / 1e9:.1f} GB"),
    ]
    out.print(facts(rows))


def _oracle_mark(oracles: Any) -> str:
    return f" (oracle: {', '.join(oracles)})" if oracles else ""


def summary_table(result: Result) -> Table:
    record, rows = result.record, []
    epoch = f"epoch {record['chosen_epoch']}, chosen by {record['chosen_by']}"
    if record["chosen_by"] == "last epoch":
        epoch = "the last epoch"
    if result.test_accuracy is not None:
        rows.append(("Test accuracy", f"{result.test_accuracy:.2%}{_oracle_mark(record['oracles'])}"))
        if result.test_accuracy_last != result.test_accuracy:
            rows.append(("At the last epoch", f"{result.test_accuracy_last:.2%}"))
        if best := record.get("test_accuracy_best"):
            rows.append(("Best on test", f"{best:.2%}{_oracle_mark(['test labels chose that epoch'])}"))
    if record["validation_accuracy"] is not None:
        rows.append(("Validation", f"{record['validation_accuracy']:.2%} agree with their noisy labels"))
    delivered = record.get("delivered", "the network")  # a stored run may be older than these entries
    has_epochs = "trained network" in record.get("delivered_parts", ["trained network"])
    rows.append(("Model", f"{delivered}, at {epoch}" if has_epochs else delivered))
    if result.transition_error is not None:
        rows.append(("T error", f"{result.transition_error:.3f}"))
    if record.get("transition_variation") is not None:
        rows.append(("T(x) varies by", f"{record['transition_variation']:.3f}"))
    rows += _intervals(record)
    if result.issues and "wrong_left" in record:
        if confusions := _commonest_flags(result.issues["label"], result.issues["suggested_label"]):
            rows.append(("Commonest flags", confusions))
        flagged = result.issues["flagged"][result.issues["label"] != ""]
        rows.append(("Flagged", f"{flagged.sum():,} of {len(flagged):,} labels look wrong; see {ISSUES}"))
    rows += _other_tables(result.out, record)
    rows.append(("Time", duration(result.seconds)))
    rows.append(("Saved in", f"{result.out}; open its report.html"))
    return facts(rows)


def _other_tables(folder: Path | None, record: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = []
    if record.get("consensus_accuracy") is not None:
        rows.append(("Consensus", f"{record['consensus_accuracy']:.2%} equal the clean labels"))
    if folder and (folder / ANNOTATORS).exists():
        rows.append(("Annotators", f"{ANNOTATORS} has each one's estimated accuracy"))
    if folder and (folder / CONSENSUS).exists():
        rows.append(
            ("Every label", f"{CONSENSUS} has each sample's likeliest; its first rows most need an answer")
        )
    return rows


def _intervals(record: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A stored run may be older than these figures."""
    figures = {"Wrong before review": "noise_rate_interval", "True test accuracy": "test_accuracy_interval"}
    return [
        (title, f"{bounds[0]:.1%} to {bounds[1]:.1%}, at 95% confidence by the random check")
        for title, key in figures.items()
        if (bounds := record.get(key))
    ]


def _commonest_flags(labels: NDArray[Any], suggested: NDArray[Any]) -> str:
    """Counted among the flags, since a T under a symmetric prior has every pair."""
    pairs = Counter(
        (new, given) for new, given in zip(suggested, labels, strict=True) if given not in ("", -1)
    )
    mistakes = [
        (count, new, given) for (new, given), count in pairs.most_common() if new != given and count > 1
    ]
    return "\n".join(f"{count:,} labelled '{given}' look like '{new}'" for count, new, given in mistakes[:5])


def show_audit(audit: Audit, path: str, arguments: Mapping[str, Any]) -> None:
    assert audit.out
    record, agreement = audit.record, audit.record["held_out_accuracy"]
    faults = ", ".join(f"{kind} {count:,}" for kind, count in record["findings"].items())
    suspects = [
        f"{audit.ids[row]}: '{audit.labels[row]}' looks like '{audit.suggested_labels[row]}'"
        for row in audit.ranking[: min(5, record["flagged"])]
    ]
    rows = [
        ("Flagged", f"{record['flagged']:,} of {record['samples']:,} labels are likely wrong"),
        ("Predictor", record["predictor"] or ""),
        (
            "Held out",
            ""
            if agreement is None
            else f"{agreement:.1%} of the predictions agree with the labels, right or wrong",
        ),
        ("Reviewed", f"{record['reviewed']:,} labels" if record["reviewed"] else ""),
        *_intervals(record),
        ("Wrong labels", "" if record["noise_rate_interval"] else _HOW_TO_COUNT),
        (
            "Test split",
            ""
            if record["test_flagged"] is None
            else f"{record['test_flagged']:,} labels flagged; see {TEST_ISSUES}",
        ),
        ("Other faults", faults and f"{faults}; see {FINDINGS}"),
        ("Most suspect", "\n".join(suspects)),
        ("Commonest flags", _commonest_flags(audit.labels, audit.suggested_labels)),
        (
            "Flags' F1",
            "" if record.get("flag_f1") is None else f"{record['flag_f1']:.3f}, against the clean labels",
        ),
        *_other_tables(audit.out, record),
        ("Time", duration(record["seconds"])),
    ]
    out.print(facts([row for row in rows if row[1]]))
    command = [
        "nl",
        "run",
        "--data",
        f"./{path}" if Path(path).is_dir() and discover().named(path, "data") else path,
    ]
    for name, flag in FLAGS.items():
        given = arguments.get(name) if flag.panel == "Data" and name != "data" else None
        for value in given if isinstance(given, tuple) else [] if given is None else [given]:
            command += [f"--{name.replace('_', '-')}", *([str(value)] if flag.metavar else [])]
    command += [
        word
        for setting in arguments["set"].items()
        if setting[0].startswith(("csv.", "parquet."))
        for word in ("--set", "=".join(setting))
    ]
    if record["frozen"]:
        command.append("--freeze")
    command += ["--backbone", arguments["backbone"]] if arguments["backbone"] else []
    steps = (
        f"\nReview them in {audit.out / REPORT}. Give its download to audit, apply or run, as --labels FILE."
    )
    if record["flagged"] and record["trusted"] and not record["model"]:
        command[4:4] = ["--labels", str(audit.out / SUGGESTIONS)]  # first, so that a reviewer's own file wins
        steps += f" Or train on every suggestion:\n  {shlex.join(command)}"
    out.print(text(steps), soft_wrap=True)


def show_changes(changes: Mapping[str, str | None], path: Path, written: Path) -> None:
    left_out = sum(label is None for label in changes.values())
    rows = [
        ("Relabelled", f"{len(changes) - left_out:,}"),
        ("Left out", f"{left_out:,}"),
        ("Saved in", str(written)),
    ]
    out.print(facts(rows))
    if path.is_dir() or left_out:
        out.print(text("Samples that go by their path or row number may have new ids in the copy."))
    if path.is_file() and path.suffix.lower() != ".npz" and path.resolve().parent != written.resolve().parent:
        out.print(text(f"Any image paths in it still start from {path.resolve().parent}."))


def show_prediction(prediction: Prediction, written: Path | None) -> None:
    if written is None:
        for lines in as_csv(prediction):
            print_csv(lines)
        return
    commonest = [f"{count:,} '{name}'" for name, count in Counter(prediction.labels).most_common(10)]
    out.print(
        facts(
            [
                ("Samples", f"{len(prediction.ids):,}"),
                ("Commonest", ", ".join(commonest)),
                ("Saved in", str(written)),
            ]
        )
    )
