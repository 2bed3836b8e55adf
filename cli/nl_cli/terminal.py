"""Writing to the terminal. Names from users' files stay text: no markup, and no control characters."""

import io
import re
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def text(value: object, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda m: repr(m[0])[1:-1], str(value)), style)


def say(message: str, label: str = "", style: str = "") -> None:
    """One message on standard error, never wrapped, so that a path or a command in it can be copied."""
    err.print(text(f"{label}: " if label else "", style) + text(message), soft_wrap=True)


def escape_unencodable_output() -> None:
    """Redirected output has the system's encoding, such as cp1252, which may lack a letter of a class's name."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_csv(table: str) -> None:
    """A file or a pipe gets the bytes that `--out` writes: UTF-8, with the table's own line ends."""
    if sys.stdout.isatty():
        table = text(table.replace("\r\n", "\n")).plain
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    sys.stdout.write(table)


def facts(rows: list[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(text(name), text(value))
    return table


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
