"""What a workbook may hold. Only what is known to stay right is let through."""

from xml.etree.ElementTree import Element

from nlcore.io.editing.workbook.package import Package, UncopyableError, children, descendants, tag_of

_SAFE_RELATIONS = {
    "officeDocument", "core-properties", "extended-properties", "custom-properties", "thumbnail",
    "classificationlabels", "customXml", "customXmlProps", "webextensiontaskpanes", "webextension",
    "workbookmetadata", "FeaturePropertyBag", "worksheet", "styles", "stylesWithEffects", "theme", "sharedStrings",
    "calcChain", "printerSettings", "vbaProject", "hyperlink", "table", "comments", "threadedComment", "person",
    "vmlDrawing", "drawing", "image",
}  # fmt: skip
_SAFE_IN_SHEET = {
    "sheetPr", "dimension", "sheetViews", "sheetFormatPr", "cols", "sheetData", "sheetCalcPr", "sheetProtection",
    "protectedRanges", "autoFilter", "sortState", "mergeCells", "phoneticPr", "conditionalFormatting",
    "dataValidations", "hyperlinks", "printOptions", "pageMargins", "pageSetup", "headerFooter", "rowBreaks",
    "colBreaks", "ignoredErrors", "drawing", "legacyDrawing", "legacyDrawingHF", "picture", "tableParts", "extLst",
}  # fmt: skip
_SAFE_EXTENSIONS = {
    "conditionalFormattings",
    "dataValidations",
    "PLV",
}  # PLV is the page view of Excel for Mac
_USERS_WORDS = {
    "chart": "charts", "chartsheet": "charts", "chartEx": "charts", "pivotTable": "pivot tables",
    "pivotCacheDefinition": "pivot tables", "slicer": "slicers", "slicerCache": "slicers",
    "externalLink": "links to other workbooks", "connections": "data connections", "queryTable": "data connections",
    "ctrlProp": "form controls", "oleObject": "embedded objects", "sparklineGroups": "sparklines",
    "customSheetViews": "custom views", "origin": "a digital signature",
}  # fmt: skip


def _require_among(kinds: set[str], safe: set[str]) -> None:
    if unknown := kinds - safe:
        known_words = sorted({_USERS_WORDS[kind] for kind in unknown & _USERS_WORDS.keys()})
        raise UncopyableError(" and ".join(known_words) or f"content of the kind '{min(unknown)}'")


def require_plain_parts(package: Package) -> None:
    """Charts, pivot tables and the like keep a copy of the cells that they show."""
    _require_among(set(package.relation_kinds()), _SAFE_RELATIONS)


def require_no_formulas(title: str, sheet: Element) -> None:
    """A formula's stored result would be out of date. LibreOffice saves a boolean as TRUE() or FALSE()."""
    for cell in descendants(sheet, "c"):
        if any(formula.text not in ("TRUE()", "FALSE()") for formula in children(cell, "f")):
            raise UncopyableError(f"formulas (as in cell {cell.get('r')} of the sheet '{title}')")


def require_movable_rows(package: Package, part: str, sheet: Element, edited: bool) -> None:
    """Refuses whatever could point at a row of the edited sheet, and would not follow it."""
    _require_among({tag_of(element) for element in sheet}, _SAFE_IN_SHEET)
    extensions = (content for listing in children(sheet, "extLst") for each in listing for content in each)
    _require_among({tag_of(content) for content in extensions}, _SAFE_EXTENSIONS)
    for drawing in package.related(part, "drawing"):
        shapes = package.read(drawing)
        targets = (relation.element.get("Target", "") for relation in package.relations(drawing).values())
        linked = any(target.startswith("#") for target in targets)
        if linked or any(shape.get("textlink") for shape in shapes.iter()) or (edited and len(shapes)):
            raise UncopyableError("pictures or shapes")
    for drawing in package.related(part, "vmlDrawing"):
        if any(
            shape.get("ObjectType") != "Note" for shape in descendants(package.read(drawing), "ClientData")
        ):
            raise UncopyableError("form controls")
