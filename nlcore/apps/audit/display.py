"""An `Audit` in a notebook."""

import re
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from nlcore.api import Data, UsageError, class_name, ids_of

if TYPE_CHECKING:
    from nlcore.apps.audit.findings import Audit

_SHOWN = 10
_PLAIN_INTEGER = re.compile("0|[1-9][0-9]{0,17}")


def index_of(held: Sequence[Any], data: Data) -> Any:
    """The samples' entries in the index of the first of the caller's objects that is pandas', or else None."""
    frame = next((each for each in held if hasattr(each, "iloc")), None)
    if frame is None:
        return None
    if len(frame) == len(data.train):
        return frame.index
    # It also has test rows, or a row for each answer.
    if data.ids_are_row_numbers:
        return frame.index[[*map(int, ids_of(data.train))]]
    return _index_by_id(frame, data)


def _index_by_id(frame: Any, data: Data) -> Any:
    wanted = (data.reading or {}).get("id", "id").casefold()
    columns = frame.reset_index(allow_duplicates=True).items()
    cells = next((column for name, column in columns if str(name).strip().casefold() == wanted), ())
    rows = {class_name(str(cell)): row for row, cell in reversed([*enumerate(cells)])}
    places = [rows.get(class_name(name)) for name in ids_of(data.train)]
    return None if None in places else frame.index[places]


def as_frame(audit: "Audit", index: Any) -> Any:
    try:
        import pandas
    except ImportError:
        raise UsageError("to_frame needs pandas: pip install pandas") from None
    are_numbers = all(map(_PLAIN_INTEGER.fullmatch, audit.ids))
    columns = {
        "id": [*map(int, audit.ids)] if are_numbers else audit.ids,
        "label": audit.labels,
        "suggested_label": audit.suggested_labels,
        "p_wrong": audit.p_wrong,
        "flagged": audit.flagged,
    }
    return pandas.DataFrame(columns, index=index)


def headline(audit: "Audit") -> str:
    return f"{int(audit.flagged.sum()):,} of {audit.record['samples']:,} labels are flagged as likely wrong"


def as_html(audit: "Audit") -> str:
    def line(tag: str, *cells: object) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    suspects = [
        line(
            "td", audit.ids[row], audit.labels[row], audit.suggested_labels[row], f"{audit.p_wrong[row]:.1%}"
        )
        for row in audit.ranking[:_SHOWN]
        if audit.flagged[row]
    ]
    table = f"<table>{line('th', 'id', 'label', 'suggested_label', 'p_wrong')}{''.join(suspects)}</table>"
    warnings = "".join(f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in audit.warnings)
    lead = " The most suspect are below, and <code>to_frame()</code> has all samples." if suspects else ""
    return f"<p><b>{headline(audit)}.</b>{lead}</p>{warnings}{table if suspects else ''}"
