"""Writes the package that `nl new-plugin` starts an author with. Imports no torch."""

import re
import shutil
from importlib.resources import files
from pathlib import Path
from string import Template

from nlcore.api import API_VERSION, HOOKS, UsageError, discover, suggestion

# A config file gives these a meaning of its own.
_RESERVED = re.compile(r"run|train|data|audit|validation|none|python-.*")
_SUMMARIES = {
    "estimator": "Counts a warmed-up network's predictions against the labels",
    "utilizer": "The Forward loss, mixed with plain cross-entropy",
    "strategy": "Drops each batch's largest losses",
    "predictor": "The nearest class mean",
    "member": "Extremely randomised trees",
    "noise": "Labels fall back to the first class",
    "backbone": "A stack of GELU layers",
    "data": "Points on concentric rings",
    "detector": "Samples whose neighbours all have other labels",
}


def write_package(name: str, kind: str, out: Path) -> Path:
    """Write the folder `out/nl-plugin-NAME`, and return it."""
    if kind not in HOOKS:
        raise UsageError(f"There is no kind of plugin '{kind}'. {suggestion(kind, HOOKS)}")
    _require_free(name)
    folder, module = out / f"nl-plugin-{name}", f"nl_plugin_{name.replace('-', '_')}"
    words = {
        "name": name,
        "kind": kind,
        "module": module,
        # The kind keeps a name such as `batch` from shadowing an import.
        "cls": f"{name}-{kind}".title().replace("-", ""),
        "hook": HOOKS[kind],
        "use": "nl audit YOUR-DATA" if kind in ("detector", "member") else f"nl run --{kind} {name}",
        "summary": _SUMMARIES[kind],
        "api_version": API_VERSION,
    }
    templates = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"src/{module}/__init__.py": "registration.py",
        f"src/{module}/{kind}.py": f"{kind}.py",
        "tests/test_contract.py": "test_contract.py",
    }
    _write(folder, {path: _template(template).substitute(words) for path, template in templates.items()})
    return folder


def _require_free(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise UsageError(
            f"'{name}' cannot name a plugin. Start with a letter, and use only lower-case letters and digits "
            "with single hyphens between them, as in my-loss."
        )
    if _RESERVED.fullmatch(name):
        raise UsageError(f"The name '{name}' is reserved in nl's settings. Choose another.")
    if taken := discover().named(name):
        raise UsageError(
            f"{taken[0].package} already registers the {taken[0].kind} '{name}'. Choose another name."
        )


def _template(name: str) -> Template:
    return Template((files("nl_cli") / "templates" / f"{name}.template").read_text(encoding="utf-8"))


def _write(folder: Path, texts: dict[str, str]) -> None:
    created = False
    try:
        if folder.exists():
            raise UsageError(f"{folder} already exists, and nl never overwrites it. Name another --out.")
        folder.mkdir(parents=True)
        created = True
        for path, text in texts.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except OSError as error:
        if created:
            shutil.rmtree(folder, ignore_errors=True)
        raise UsageError(f"Cannot write {folder}: {error.strerror}. Name another --out.") from None
