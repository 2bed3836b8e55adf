"""Whether a run was made from the data and the plugins' code as they are now."""

import ast
import json
import sys
import zlib
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

import attrs
import torch

from nlcore.api import Data, given_labels
from nlcore.config import Choices
from nlcore.engine import checksum_of, some_inputs
from nlcore.store import RunFolder

_FILE = "made-from.json"


def data_checksum(data: Data) -> int:
    """Of every split. Of a stream, some inputs stand for all."""
    tensors = [given_labels(data), data.validation_rows, torch.tensor([*data.reviews.items()])]
    tensors += [data.answers.rows, data.answers.annotators, data.answers.labels] if data.answers else []
    for samples in filter(None, (data.train, data.test)):
        tensors += [samples.labels, samples.clean, samples.groups, samples.times, some_inputs(samples)]
    return checksum_of(data.classes, *tensors)


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            yield (module := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _own_code(name: str) -> dict[str, str]:
    """A module and the helpers that it imports from beside it, without comments and layout."""
    if not (file := getattr(sys.modules.get(name), "__file__", None)):
        return {}
    root = Path(file).parents[name.count(".") + (Path(file).name == "__init__.py")]
    among_others = root.name in ("site-packages", "dist-packages")
    code, waiting = dict[str, str](), [name]
    while waiting:
        path = root.joinpath(*(module := waiting.pop()).split("."))
        source = next(filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py")), None)
        foreign = module.startswith(("nlcore", "nl_plugins")) or (
            among_others and module.split(".")[0] != name.split(".")[0]
        )
        if source and not foreign and module not in code:
            code[module] = ast.unparse(tree := ast.parse(source.read_bytes()))
            waiting += _imported(tree, module if source.name == "__init__.py" else module.rpartition(".")[0])
    return code


def code_checksum(choices: Choices) -> int:
    """Of the plugins that nl does not ship. An upgrade of nl must not set every run aside."""
    classes = (base for each in choices.with_parts() for base in type(each.plugin).__mro__ if attrs.has(base))
    modules = sorted({cls.__module__ for cls in classes})
    code = {name: text for module in modules for name, text in _own_code(module).items()}
    return zlib.crc32(json.dumps(code, sort_keys=True).encode())


def record(folder: RunFolder, code: int, data: Data) -> None:
    folder.write_text(_FILE, json.dumps({"code": code, "data": data_checksum(data)}))


def recorded(folder: RunFolder) -> dict[str, int] | None:
    """None for a run that has not begun, or that a release without this record made."""
    path = folder.path / _FILE
    return dict(json.loads(path.read_text("utf-8"))) if path.exists() else None


def reads_own_files(choices: Choices) -> bool:
    source = choices.plugin("data")
    return bool(choices.run.labels) or isinstance(getattr(source, source.argument or "", None), Path)
