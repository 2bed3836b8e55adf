"""Prints the lower bounds of pyproject.toml as exact requirements."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

_TOO_LARGE = ("torch", "torchvision")
_OF_THE_TESTS = ("onnxruntime", "pandas")  # one runs the exported files; the other must suit the old NumPy


def lower_bounds() -> dict[str, Version]:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    required = [each for each in map(Requirement, project["dependencies"]) if each.name not in _TOO_LARGE]
    tests = map(Requirement, project["optional-dependencies"]["test"])
    bounds = {}
    for requirement in (*required, *(each for each in tests if each.name in _OF_THE_TESTS)):
        lowest = [each.version for each in requirement.specifier if each.operator == ">="]
        if not lowest:
            raise SystemExit(f"Give {requirement.name} a lower bound in pyproject.toml.")
        bounds[requirement.name] = Version(lowest[0])
    return bounds


if __name__ == "__main__":
    print("\n".join(f"{name}=={version}" for name, version in lower_bounds().items()))
