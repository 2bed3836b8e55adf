"""The command reference, from the commands themselves."""

from typing import Any

import typer
from markup import GENERATED, escaped, table

from nl_cli.app import app


def render() -> str:
    group: Any = typer.main.get_command(app)
    blocks = [f"# Command reference\n\n{GENERATED}\n"]
    for name, command in group.commands.items():
        rows = [[f"`{_spelt(parameter)}`", parameter.help or ""] for parameter in command.params]
        blocks += [f"## nl {name}\n", escaped(command.help) + "\n", table(["Argument", "Meaning"], rows)]
    return "\n".join(blocks)


def _spelt(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper())
    return parameter.opts[0] + (
        "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
    )
