"""The papers' protocols, their grids and their published figures."""

from pathlib import Path

from nlcore import hookimpl

NL_API_VERSION = 1
_FOLDER = Path(__file__).parent


@hookimpl
def nl_presets() -> list[Path]:
    return list(_FOLDER.glob("*.toml"))


@hookimpl
def nl_benches() -> list[Path]:
    return list(_FOLDER.glob("benches/*.toml"))
