"""How `nl predict` reads a picture, for the user of an exported model: the steps of `decode`, in Pillow's terms."""

from collections.abc import Mapping
from typing import Any

from nl_plugins.data.decoding import WHITE_OF_INTEGERS, draft_side
from nl_plugins.data.images import stored_framing


def picture_settings(shape: tuple[int, ...], reading: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON values. `shape` is (C, H, W), with one channel or three."""
    channels, height, width = shape
    framing, levels = stored_framing(reading), reading.get("levels")
    return {
        "jpeg_draft_side": draft_side((height, width, channels)),
        "exif_transpose": True,
        "integer_levels": list(levels or (0, WHITE_OF_INTEGERS)),
        "float_levels": list(levels or (0, 1)),
        "background": "white",
        "mode": "L" if channels == 1 else "RGB",
        "width": width,
        "height": height,
        "fit": "stretch" if framing.stretch else "centre crop",
        "resample": framing.interpolation.upper(),
        "divide_by": 255,
    }


def picture_notes(settings: Mapping[str, Any]) -> list[str]:
    side, width, height = settings["jpeg_draft_side"], settings["width"], settings["height"]
    resize = f"resize(({width}, {height}), Image.Resampling.{settings['resample']}"
    fit = f"Stretch it: {resize})."
    if settings["fit"] != "stretch":
        fit = (
            f"Scale it and keep its centre: {resize}, box). For a picture of w x h, "
            f"s = max({width} / w, {height} / h), "
            f"W = int(s * w + 1e-6), H = int(s * h + 1e-6), x = (W - {width}) // 2, y = (H - {height}) // 2, and "
            f"box = (x * w / W, y * h / H, (x + {width}) * w / W, (y + {height}) * h / H)."
        )
    steps = [
        f"Open it and call draft(None, ({side}, {side})), which decodes a large JPEG at a smaller scale.",
        "Turn it upright by its EXIF orientation: ImageOps.exif_transpose.",
        f"If its mode starts with I, as for 16 bits, map {_span(settings['integer_levels'])} onto 0 to 255. If it is "
        f"F, map {_span(settings['float_levels'])}, with NaN as 0. Clip, and round to uint8.",
        "If it has transparency, lay it on white: Image.alpha_composite.",
        f"Make it {'grey' if settings['mode'] == 'L' else 'RGB'}: convert('{settings['mode']}').",
        fit,
        "Divide by 255, and put the channels first. All later steps are in the file.",
    ]
    return [
        "Read each picture with Pillow as nl does. The metadata has these settings as JSON, under `pictures`.",
        *(f"{number}. {step}" for number, step in enumerate(steps, 1)),
    ]


def _span(levels: list[float]) -> str:
    return f"{levels[0]} to {levels[1]}"
