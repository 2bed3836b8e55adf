"""Model files. Format 1 held the panel as a network of numbered terms: the scaling, and then the members."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

_MEMBERS = "nl_plugins.ensemble.members"
TERMS = {
    "Scaling": "nl_plugins.maths.scaling:Scaling",
    "Affine": f"{_MEMBERS}.linear:Affine",
    "Kernel": f"{_MEMBERS}.kernel_ridge:KernelModel",
    "Votes": f"{_MEMBERS}.neighbours:Votes",
    "Forest": f"{_MEMBERS}.trees:Forest",
}
ENSEMBLE = "nl_plugins.ensemble.model:EnsembleModel"
RENAMED = {"reach": "bandwidth"}


def upgrade_model(body: dict[str, Any], tensors: dict[str, "Tensor"], version: int) -> None:
    if version >= 2:
        return
    body.setdefault("input_kind", "images" if len(body["input_shape"]) == 3 else "features")
    for key in ("framing", "reading", "probe", "supplement"):
        body.setdefault(key, None)
    body |= {"calibration": {}, "averages_flips": False}
    body["fitted"] = {
        str(index): _upgrade_panel(tensors, f"networks.{index}.") for index in body.get("panels", ())
    }


def _upgrade_panel(tensors: dict[str, "Tensor"], prefix: str) -> dict[str, Any]:
    """Renames its tensors, and gives its layout."""
    old = {key.removeprefix(prefix): tensors.pop(key) for key in [*tensors] if key.startswith(prefix)}
    new = {"weights": old["blend"], "offsets": old["offsets"], "present": old["present"]}
    classes: dict[int, str] = {}
    for key in (key for key in old if key.startswith("terms.")):
        _, term, name = key.split(".")
        number, _, kind = term.partition("-")
        classes[int(number)] = kind
        part = f"members.{int(number) - 1}" if int(number) else "scaling"
        new[f"{part}.{RENAMED.get(name, name)}"] = old[key]
    scaling, *members = (classes[number] for number in sorted(classes))
    new["reads_raw"] = old["present"].new_tensor([kind == "Forest" for kind in members]).bool()
    tensors |= {f"{prefix}backbone.1.{name}": tensor for name, tensor in new.items()}
    tensors |= {prefix + name: old[name] for name in ("mean", "std")}
    layouts = [{"class": TERMS[kind], "parts": {}} for kind in (scaling, *members)]
    return {"class": ENSEMBLE, "parts": {"scaling": layouts[0], "members": layouts[1:]}}
