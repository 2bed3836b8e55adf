"""Cell references and formulas, as they read once some rows of one sheet are gone."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection

from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError

from nlcore.io.editing.workbook.package import UncopyableError

_LAST_ROW = 2**20
_CORNER = r"(\$?[A-Za-z]{1,3})(\$?)(\d+)"
_CELLS = re.compile(rf"{_CORNER}(?::{_CORNER})?")
_WHOLE_ROWS = re.compile(r"()(\$?)(\d+):()(\$?)(\d+)")
_FIXED_RANGE = re.compile(r"[^:]+!(\$\w+:?)+")
_BY_POSITION = re.compile(r"(?i)\b(INDIRECT|OFFSET|INDEX|ADDRESS|HLOOKUP)\(")


class Renumbering:
    def __init__(self, title: str, dropped: Collection[int]) -> None:
        self._title = title.casefold()
        self._dropped = sorted(dropped)
        self.lost_names: set[str] = set()
        """Defined names, in lower case, whose cells are all gone."""

    def at_or_after(self, row: int) -> int:
        """The new number of this row or, if it is gone, of the next."""
        return row - bisect_left(self._dropped, row)

    def at_or_before(self, row: int) -> int:
        """The new number of this row or, if it is gone, of the one before. The sheet's end stays its end."""
        return row if row == _LAST_ROW else row - bisect_right(self._dropped, row)

    def row(self, row: int) -> int | None:
        return self.at_or_after(row) if self.at_or_after(row) <= self.at_or_before(row) else None

    def area(self, area: str) -> str | None:
        """A cell or a range of the edited sheet; None if all of it is gone. Whole columns stay as they are."""
        match = _CELLS.fullmatch(area) or _WHOLE_ROWS.fullmatch(area)
        if not match:
            return area
        left, top_mark, top, right, bottom_mark, bottom = match.groups()
        first = self.at_or_after(int(top))
        last = self.at_or_before(int(bottom or top))
        if first > last:
            return None
        return f"{left}{top_mark}{first}" + (f":{right}{bottom_mark}{last}" if bottom else "")

    def areas(self, areas: str) -> str:
        """What is left of ranges that spaces divide."""
        return " ".join(filter(None, map(self.area, areas.split())))

    def _is_edited(self, sheet: str, by_default: bool) -> bool:
        if sheet.startswith("'"):
            sheet = sheet[1:-1].replace("''", "'")
        return sheet.casefold() == self._title if sheet else by_default

    def target(self, target: str, on_edited_sheet: bool) -> str | None:
        """Where a link leads, or what a name stands for; None if that is gone."""
        sheet, mark, area = target.rpartition("!")
        if not mark:  # as LibreOffice writes a link
            sheet, mark, area = target.rpartition(".")
        if target.casefold() in self.lost_names or area.casefold() in self.lost_names:
            return None
        if not self._is_edited(sheet.removeprefix("$"), on_edited_sheet):
            return target
        moved = self.area(area)
        return moved and sheet + mark + moved

    def defined_name(self, formula: str) -> str | None:
        """What a defined name stands for; None if it is only ranges, and all are gone."""
        if "#REF!" in formula:  # it is broken already
            return formula
        ranges = [token.value for token in _tokens(formula) if token.subtype == Token.RANGE]
        if ",".join(ranges) != formula or not all(map(_FIXED_RANGE.fullmatch, ranges)):
            return self.formula(formula, on_edited_sheet=False)
        return ",".join(filter(None, (self.target(each, on_edited_sheet=False) for each in ranges))) or None

    def formula(self, formula: str, on_edited_sheet: bool, own_row: tuple[int, int] | None = None) -> str:
        """A rule's or a name's formula.

        A row without `$` counts from the first row that a rule covers, whose old and new number is `own_row`.
        Only a reference to that very row means the same for every row after some have gone.
        """
        refusal = UncopyableError(f"a rule or a name that depends on where rows are (={formula})")
        tokens = _tokens(formula)
        concerned = on_edited_sheet
        for token in tokens:
            if token.subtype != Token.RANGE:
                continue
            sheet, mark, area = token.value.rpartition("!")
            if area.casefold() in self.lost_names or ":" in sheet:
                raise refusal
            edited = self._is_edited(sheet, on_edited_sheet)
            concerned |= edited
            match = _CELLS.fullmatch(area) or _WHOLE_ROWS.fullmatch(area)
            if not match or not (edited or on_edited_sheet):
                continue
            corners = [corner for corner in (match.groups()[:3], match.groups()[3:]) if corner[2]]
            if all(fixed for _, fixed, _ in corners):
                moved = self.area(area) if edited else area
            elif edited and own_row and all(fixed or int(row) == own_row[0] for _, fixed, row in corners):
                ends = zip(corners, (self.at_or_after, self.at_or_before), strict=False)
                moved = ":".join(
                    f"{column}{fixed}{renumbered(int(row)) if fixed else own_row[1]}"
                    for (column, fixed, row), renumbered in ends
                )
            else:
                moved = None
            if moved is None:
                raise refusal
            token.value = sheet + mark + moved
        quotes_title = any(
            token.subtype == Token.TEXT and self._title in token.value.casefold() for token in tokens
        )
        if (concerned or quotes_title) and _BY_POSITION.search(formula):
            raise refusal
        return "".join(token.value for token in tokens)


def _tokens(formula: str) -> list[Token]:
    try:
        return list(Tokenizer(f"={formula}").items)
    except (TokenizerError, IndexError):
        raise UncopyableError(f"a rule or a name that nl cannot read (={formula})") from None
