"""What the reports share. Users' text travels as JSON and is set as text, so it is never parsed as markup."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import torch
from torch import Tensor

MOST_CLASSES_DRAWN = 300
_BESIDE = "'self' file:"  # the sources of files in a folder beside the page, whether it is served or opened

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>nl {kind}</title>
<style>{style}</style>
</head>
<body>
{body}
</body>
</html>
"""
_SCRIPTED_BODY = """\
<noscript>This report needs JavaScript. Its figures are also in result.json.</noscript>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>"""


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def static_page(kind: str, body: str, scripts: str = "'none'") -> str:
    policy = f"default-src 'none'; img-src data: {_BESIDE}; style-src 'unsafe-inline'; script-src {scripts}"
    return _PAGE.format(policy=policy, kind=kind, style=_asset("style.css"), body=body)


def page(kind: str, data: Mapping[str, Any], *helpers: str) -> str:
    script = "\n".join(_asset(f"{name}.js") for name in ("shared", *helpers, kind))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return static_page(
        kind, _SCRIPTED_BODY.format(data=as_json(data), script=script), f"'sha256-{digest}' {_BESIDE}"
    )


def heat_map(transition: Tensor | None, classes: Sequence[int] | None = None) -> dict[str, Any] | None:
    """T in thousandths, for these classes. By default they are those that are confused most, with those first."""
    if transition is None:
        return None
    confused = transition.clone().fill_diagonal_(0)
    order = torch.maximum(confused.amax(0), confused.amax(1)).argsort(descending=True, stable=True)
    order = order[:MOST_CLASSES_DRAWN] if classes is None else torch.tensor(classes)
    # The page rounds again, so digits must be left: 3.494% must not become 3.5% and then 4%.
    thousandths = (1000 * transition[order][:, order].double()).round(decimals=2)
    return {"classes": order.tolist(), "rows": thousandths.where(thousandths >= 0.5, 0).tolist()}


def interval(bounds: Any) -> str | None:
    return f"{bounds[0]:.1%} to {bounds[1]:.1%}, at 95%" if bounds else None


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def settings(record: Mapping[str, Any], *names: str) -> dict[str, object]:
    return {name.capitalize(): record[name] for name in names}


def known(facts: Mapping[str, object]) -> Sequence[tuple[str, str]]:
    return [(name, str(value)) for name, value in facts.items() if value is not None]
