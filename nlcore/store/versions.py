"""The versions of the libraries that a run's answers depend on."""

import platform
from functools import cache
from importlib import metadata

_LIBRARIES = (
    "nlcore",
    "torch",
    "timm",
    "accelerate",
    "torchvision",
    "transformers",
    "tokenizers",
    "safetensors",
    "numpy",
    "scipy",
    "scikit-learn",
    "pyarrow",
    "openpyxl",
    "pillow",
)
_installed = cache(metadata.version)


def versions() -> dict[str, str]:
    """Read from the packages' metadata, so that none is imported."""
    return {"python": platform.python_version(), **{name: _installed(name) for name in _LIBRARIES}}
