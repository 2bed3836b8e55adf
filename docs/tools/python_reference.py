"""The Python reference: every public name, from its source."""

import ast
import copy
import inspect
import textwrap

from markup import GENERATED

import nlcore
import nlcore.testing
from nlcore.api.plugin import Plugin
from nlcore.config.flags import FLAGS

KEYWORDS = ", ".join(f"`{name}`" for name in FLAGS)
OPENING = f"""\
# Python reference

{GENERATED}

This is the whole public interface. `Arguments` stands for the keywords {KEYWORDS}.
They are the [flags of `nl run`](cli.md#nl-run).
`Learning` and `Reading` are the shared flags of `nl audit` and `nl predict`.
"""


def render() -> str:
    blocks = [OPENING]
    for module in (nlcore, nlcore.testing):
        blocks.append(f"## {module.__name__}\n")
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            blocks += [f"### {name}\n", _described(getattr(module, name))]
    bases = dict.fromkeys([Plugin, *nlcore.Estimator.__bases__])
    blocks += ["## Shared by the plugin classes\n", *map(_described, bases)]
    return "\n".join(blocks)


def _described(public: object) -> str:
    if public is nlcore.hookimpl:
        return "The decorator for a package's [registration hooks](plugins.md#tutorial).\n"
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(public))).body  # type: ignore[arg-type]
    return "```py\n" + "\n".join(_outline(definition, "")) + "\n```\n"


def _outline(node: ast.stmt, indent: str) -> list[str]:
    """Signatures and docstrings, without bodies and private members."""
    if isinstance(node, ast.AnnAssign):
        return [f"{indent}{ast.unparse(node.target)}: {ast.unparse(node.annotation)}"]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return [f"{indent}# {line}".rstrip() for line in inspect.cleandoc(str(node.value.value)).splitlines()]
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return []
    head = copy.copy(node)
    head.body = [ast.Pass()]
    head.decorator_list = [
        ast.Name(name)
        for mark in node.decorator_list
        if (name := ast.unparse(mark).removeprefix("cached_")) in ("property", "classmethod", "staticmethod")
    ]
    lines = [indent + line for line in ast.unparse(head).splitlines()[:-1]]
    members = node.body if isinstance(node, ast.ClassDef) else node.body[: bool(ast.get_docstring(node))]
    hidden = False
    for member in members:
        if not isinstance(member, ast.Expr):  # a field's docstring follows it
            name = (
                ast.unparse(member.target)
                if isinstance(member, ast.AnnAssign)
                else getattr(member, "name", "_")
            )
            hidden = name.startswith("_") and name != "__init__"
        lines += [] if hidden else _outline(member, indent + "    ")
    return lines
