"""`nl list-plugins`. Without a name, it imports no plugin's class and so no torch."""

import json
from collections import Counter

import attrs
from rich.table import Table

from nl_cli.terminal import facts, out, say, text
from nlcore.api import Entry, UsageError, discover, suggestion


def _fields(entry: Entry) -> dict[str, object]:
    summary = entry.registration.summary
    return {"kind": entry.kind, "name": entry.name, "package": entry.package, "summary": summary}


def list_all(as_json: bool) -> None:
    registry = discover()
    if as_json:
        print(json.dumps([_fields(entry) for entry in registry.entries], indent=2))
    else:
        table = Table("Kind", "Name", "Summary", "Package", box=None, pad_edge=False)
        table.columns[1].no_wrap = table.columns[3].no_wrap = True
        for entry in registry.entries:
            table.add_row(*map(text, (entry.kind, entry.name, entry.registration.summary, entry.package)))
        out.print(table)
        for kind, title in (("preset", "Presets"), ("bench", "Benches")):
            names = [file.path.stem for file in registry.files if file.kind == kind]
            out.print(text(f"\n{title}: ", "bold") + text(", ".join(names)))
    for broken in registry.broken:
        say(
            f"{broken.package} is broken, so its plugins are missing: {broken.reason}",
            "Warning",
            "bold yellow",
        )
    for (kind, name), count in Counter((entry.kind, entry.name) for entry in registry.entries).items():
        if count > 1:
            packages = " and ".join(entry.package for entry in registry.named(name, kind))
            say(
                f"{packages} each register the {kind} '{name}', so it cannot be used.",
                "Warning",
                "bold yellow",
            )


def show(name: str, as_json: bool) -> None:
    from nl_cli.describe import describe

    described = [(entry, describe(entry)) for entry in _entries_named(name)]
    if as_json:
        print(json.dumps([_fields(entry) | attrs.asdict(details) for entry, details in described], indent=2))
        return
    for entry, details in described:
        out.print(text(entry.name, "bold"), text(f"({entry.kind}, from {entry.package})"))
        out.print(text(f"\n{details.text}\n"))
        rows = [("Paper", details.paper), ("Traits", "; ".join(details.traits))]
        rows += [("As published", ", ".join(details.published)), ("Still differs", details.departures)]
        rows += [
            (option.name, f"{option.help} [{option.type}; default {option.default}]")
            for option in details.options
        ]
        out.print(facts([row for row in rows if row[1]]))


def _entries_named(name: str) -> list[Entry]:
    registry = discover()
    if entries := registry.named(name.partition(":")[0]):
        return entries
    try:
        return [registry.find("backbone", name)[0]]
    except UsageError:
        names = (entry.name for entry in registry.entries)
        raise UsageError(f"There is no plugin '{name}'. {suggestion(name, names)}") from None
