"""The method reference, from the plugins' own classes and the shipped benches."""

from itertools import groupby

from markup import GENERATED, escaped, table

from nl_cli.describe import describe
from nlcore.api.registry import discover
from nlcore.apps.bench.file import BenchFile
from nlcore.config.settings import Inputs, Train, Validation
from nlcore.config.values import options_of, type_name

TITLES = {
    "estimator": "Estimators",
    "utilizer": "Utilizers",
    "strategy": "Strategies",
    "predictor": "Predictors",
    "member": "Members of the panel",
    "noise": "Noise models",
    "backbone": "Backbones",
    "data": "Data sources",
    "detector": "Detectors",
}
OPENING = f"""\
# Method reference

{GENERATED}

`nl list-plugins NAME` shows any entry of this page, and `--set NAME.OPTION=VALUE` sets an option.
T[i, j] is the chance that clean class i is labelled j. K counts the classes and B the batch; y is the noisy
label, p the network's softmax, and l_k = -ln p_k. "The released code" is the code of that paper's authors.

## The papers' rows

Each row of the RENT, BLTM and MEIDTM tables is `nl run` with these flags, plus the data, noise and backbone.
They run with nl's changes, on nl's schedule. [`--as-published`](benchmarks.md#as-published) undoes the changes, and a
[preset](benchmarks.md#the-papers-protocols) also gives the paper's schedule.
The tables do not say which variant a plain
PTD or PartT is; these take the one that PTD's released code runs.
"""
SETTINGS = """\
## Settings

`--set` reaches these too. They resolve as nl's default < a plugin's recipe < `--preset` < `--config` <
a flag < `--set`.
Several defaults follow the data and the backbone ([defaults](running.md#defaults));
`nl run --dry-run` shows them, and a run's `config.toml` holds them all.
The warm-up trains as `train.*` says,
unless `warmup.algorithm`, `lr`, `momentum`, `weight_decay`, or another of its settings says otherwise.
"""


def _published_rows() -> list[list[str]]:
    rows = {}
    for file in discover().files:
        if (file.kind, file.package) == ("bench", "nlcore") and (
            bench := BenchFile.read(file.path.stem, {})
        ).published:
            for name, settings in bench.methods.items():
                flags = " ".join(f"--{key.removeprefix('run.')} {value}" for key, value in settings.items())
                rows[bench.shared["preset"].upper(), name] = f"`{flags.replace(' True', '')}`"
    return [[paper, name, flags] for (paper, name), flags in rows.items()]


def render() -> str:
    blocks = [OPENING, table(["Paper", "Row", "Flags"], _published_rows())]
    shipped = [entry for entry in discover().entries if entry.package == "nlcore"]
    for kind, entries in groupby(shipped, lambda entry: entry.kind):
        blocks.append(f"## {TITLES[kind]}\n")
        for entry in entries:
            details = describe(entry)
            traits = "; ".join(details.traits)
            facts = "".join(
                f"{fact[0].upper()}{fact[1:]}. " for fact in (details.paper, traits) if fact
            ).strip()
            blocks += [f"### {entry.name}\n", f"*{facts}*\n" if facts else "", escaped(details.text) + "\n"]
            if details.published:
                blocks.append(f"`--as-published` sets `{'`, `'.join(details.published)}`.\n")
            if details.departures:
                blocks.append(f"In every form it differs from its authors'. {escaped(details.departures)}\n")
            if options := [[f"`{o.name}`", o.type, f"`{o.default}`", o.help] for o in details.options]:
                blocks.append(table(["Option", "Type", "Default", "Meaning"], options))
    settings = [
        [f"`{section}.{name}`", type_name(field.type), field.metadata["help"]]
        for section, cls in (("train", Train), ("data", Inputs), ("validation", Validation))
        for name, field in options_of(cls).items()
    ]
    return "\n".join(filter(None, [*blocks, SETTINGS, table(["Setting", "Type", "Meaning"], settings)]))
