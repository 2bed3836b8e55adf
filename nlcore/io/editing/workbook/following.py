"""All that is tied to a row follows it, or goes with it: links, rules, notes, tables, names and page breaks."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from nlcore.io.editing.workbook.package import (
    Package,
    UncopyableError,
    children,
    descendants,
    relation_id,
    set_children,
    tag_of,
)
from nlcore.io.editing.workbook.references import Renumbering

_RULES = ("conditionalFormatting", "dataValidation")
_FORMULAS = ("formula", "formula1", "formula2", "f")
_NEVER_EMPTY = {
    "mergeCells", "hyperlinks", "dataValidations", "conditionalFormattings", "protectedRanges", "ignoredErrors",
    "ext", "extLst",
}  # fmt: skip


def move_names(workbook: Element, numbers: Renumbering) -> None:
    """Print areas, repeated titles and a filter's range are defined names too."""
    for listing in children(workbook, "definedNames"):
        moved = {name: numbers.defined_name(name.text) for name in listing if name.text}
        lost = {name for name, text in moved.items() if text is None}
        numbers.lost_names |= {name.attrib["name"].casefold() for name in lost}
        for name, text in moved.items():
            if text is not None and lost:
                numbers.defined_name(name.text or "")  # refuses one that builds on a lost name
            name.text = text
        set_children(listing, (name for name in listing if name not in lost))
        if lost and not len(listing):
            workbook.remove(listing)


class SheetMover:
    """Any sheet may point at the edited one. `heirs` are as `Grid.divide_merged` returns them."""

    def __init__(
        self, package: Package, part: str, numbers: Renumbering, edited: bool, heirs: Mapping[str, str]
    ) -> None:
        self._package = package
        self._part = part
        self._numbers = numbers
        self._edited = edited
        self._heirs = heirs
        self._relations = package.relations(part)
        # Links may share a relation, so each starts from the target as it was.
        self._targets = {key: each.element.get("Target", "") for key, each in self._relations.items()}

    def move(self) -> None:
        sheet = self._package.edit(self._part)
        links = {relation_id(link) for link in descendants(sheet, "hyperlink")}
        self._move_within(sheet)
        unused = links - {relation_id(link) for link in descendants(sheet, "hyperlink")}
        relations = self._package.relation_list(self._part)
        set_children(relations, (each for each in relations if each.get("Id") not in unused))
        if not self._edited:
            return
        for part in self._package.related(self._part, "table"):
            self._move_table(self._package.edit(part))
        for kind in ("comments", "threadedComment"):
            for part in self._package.related(self._part, kind):
                self._move_within(self._package.edit(part))
        for part in self._package.related(self._part, "vmlDrawing"):
            boxes = self._package.edit(part)
            set_children(boxes, filter(self._move_note_box, boxes))

    def _move_within(self, parent: Element) -> None:
        kept = [child for child in parent if self._move(child)]
        if len(kept) < len(parent):
            set_children(parent, kept)

    def _move(self, element: Element) -> bool:
        """Whether anything is left of the element."""
        tag = tag_of(element)
        if tag == "sheetData":
            return True
        if tag in _RULES:
            return self._move_rule(element)
        if tag == "hyperlink" and not self._move_link_target(element):
            return False
        if self._edited and not self._move_place(element):
            return False
        had_children = len(element) > 0
        self._move_within(element)
        return len(element) > 0 or not (had_children and tag in _NEVER_EMPTY)

    def _move_place(self, element: Element) -> bool:
        tag, numbers = tag_of(element), self._numbers
        for key in {"ref", "sqref"} & element.attrib.keys() if tag != "selection" else ():
            old = element.attrib[key]
            if tag in ("hyperlink", "comment", "threadedComment"):
                old = self._heirs.get(old, old)
            element.set(key, numbers.areas(old))
            if not element.attrib[key]:
                return False
        if "topLeftCell" in element.attrib:
            row, column = coordinate_to_tuple(element.attrib["topLeftCell"])
            element.set("topLeftCell", f"{get_column_letter(column)}{numbers.at_or_after(row)}")
        if tag == "pane" and element.get("state", "").startswith("frozen") and "ySplit" in element.attrib:
            element.set("ySplit", str(numbers.at_or_before(int(float(element.attrib["ySplit"])))))
        if tag == "row" and element.text:  # a corner of a note's box, from 0
            element.text = str(numbers.at_or_after(int(element.text) + 1) - 1)
        if tag == "rowBreaks":
            breaks = {numbers.at_or_before(int(each.get("id", 0))): each for each in element}
            for row, each in breaks.items():
                each.set("id", str(row))
            set_children(element, breaks.values())
            element.set("manualBreakCount", str(sum(each.get("man") in ("1", "true") for each in element)))
        return True

    def _move_link_target(self, link: Element) -> bool:
        """A place in the workbook is the link's `location`, or a relation's target after a #."""
        relation = relation_id(link) or ""
        if relation in self._relations:
            holder, key, old = self._relations[relation].element, "Target", self._targets[relation]
            if not old.startswith("#"):
                return True
        else:
            holder, key, old = link, "location", link.get("location", "")
        if not old:
            return True
        new = self._numbers.target(old.removeprefix("#"), self._edited)
        if new is not None:
            holder.set(key, "#" + new if old.startswith("#") else new)
        return new is not None

    def _move_rule(self, rule: Element) -> bool:
        """A conditional format or a data validation. In an extension list, its ranges are an element."""
        own_row = None
        inner = children(rule, "sqref")
        old = new = rule.get("sqref") or "".join(each.text or "" for each in inner)
        if self._edited and old:
            if not (new := self._numbers.areas(old)):
                return False
            (old_column, old_row), (new_column, new_row) = _corner(old), _corner(new)
            own_row = (old_row, new_row) if old_column == new_column else None
        if inner:
            inner[0].text = new
        else:
            rule.set("sqref", new)
        for formula in descendants(rule, *_FORMULAS):
            if formula.text and not len(formula):
                formula.text = self._numbers.formula(formula.text, self._edited, own_row)
        for threshold in descendants(rule, "cfvo"):
            if threshold.get("val"):
                threshold.set("val", self._numbers.formula(threshold.attrib["val"], self._edited))
        return True

    def _move_table(self, table: Element) -> None:
        _, top, _, bottom = range_boundaries(table.attrib["ref"])
        first = top + int(table.get("headerRowCount", 1))
        last = bottom - int(table.get("totalsRowCount", 0))
        frame = [*range(top, first), *range(last + 1, bottom + 1)]
        if not self._numbers.area(f"{first}:{last}") or None in map(self._numbers.row, frame):
            name = table.get("displayName")
            raise UncopyableError(
                f"a table ('{name}') that would lose its header, its totals or all its rows"
            )
        self._move(table)

    def _move_note_box(self, shape: Element) -> bool:
        """The box that shows a note is a shape of its own, whose rows and columns count from 0."""
        for data in children(shape, "ClientData"):
            fields = {tag_of(field): field for field in data}
            old_row = int(fields["Row"].text or 0) + 1
            address = f"{get_column_letter(int(fields['Column'].text or 0) + 1)}{old_row}"
            if (moved := self._numbers.area(self._heirs.get(address, address))) is None:
                return False
            new_row = coordinate_to_tuple(moved)[0]
            fields["Row"].text = str(new_row - 1)
            if "Anchor" in fields:
                corners = [int(number) for number in (fields["Anchor"].text or "").split(",")]
                rise = min(old_row - new_row, corners[2])
                corners[2] -= rise
                corners[6] -= rise
                fields["Anchor"].text = ", ".join(map(str, corners))
        return True


def _corner(areas: str) -> tuple[int, int]:
    """The first column and the first row of several ranges."""
    bounds = [range_boundaries(area) for area in areas.split()]
    return min(each[0] or 1 for each in bounds), min(each[1] or 1 for each in bounds)
