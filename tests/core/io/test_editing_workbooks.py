"""A workbook's copy: all that is tied to a row follows it, or the workbook is refused."""

import datetime
import io
import re
from zipfile import ZipFile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.drawing.image import Image as SheetImage
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.hyperlink import Hyperlink
from openpyxl.worksheet.pagebreak import Break
from openpyxl.worksheet.table import Table
from PIL import Image

from nlcore import UsageError
from nlcore.io.editing import edited_sheet

TITLE, QUOTED = "Bob's data", "'Bob''s data'"
SHEET = "xl/worksheets/sheet1.xml"


def workbook(labels=("a", "b") * 4):
    """The sample in row 2 has the id r2, and so on."""
    book = openpyxl.Workbook()
    book.active.title = TITLE
    book.active.append(["id", "label", "note"])
    for row, label in enumerate(labels, 2):
        book.active.append([f"r{row}", label, f"note {row}"])
    return book, book.active


def saved(book, folder, replacements=()):
    """`replacements` put into the parts what openpyxl cannot write."""
    book.save(content := io.BytesIO())
    with ZipFile(content) as old, ZipFile(folder / "a.xlsx", "w") as new:
        parts = {name: old.read(name) for name in old.namelist()}
        for name, before, after in replacements:
            assert before.encode() in parts.get(name, b"")
            parts[name] = parts.get(name, b"").replace(before.encode(), after.encode(), 1)
        for name, data in parts.items():
            new.writestr(name, data)
    return folder / "a.xlsx"


def edited(book, folder, edits):
    return openpyxl.load_workbook(io.BytesIO(edited_sheet(saved(book, folder), TITLE, 1, edits)))


def parts_of(content):
    with ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.sets(st.integers(2, 9), min_size=1, max_size=7))
def test_what_a_row_has_goes_with_it(tmp_path_factory, dropped):
    book, sheet = workbook()
    index = book.create_sheet("Index")
    for row in range(2, 10):
        sheet.cell(row, 1).hyperlink = f"https://example.com/r{row}"
        sheet.cell(row, 3).comment = Comment(f"about r{row}", "me")
        sheet.cell(row, 2).font = Font(size=row)
        sheet.row_dimensions[row].height = 20 + row
        sheet.row_dimensions[row].hidden = row % 3 == 0
        sheet.row_dimensions[row].outlineLevel = row % 4
        book.defined_names[f"row_{row}"] = DefinedName(f"row_{row}", attr_text=f"{QUOTED}!$A${row}")
        index.cell(row, 1, f"r{row}").hyperlink = Hyperlink("", location=f"{QUOTED}!A{row}")
        index.cell(row, 2, f"r{row}").hyperlink = f"#{QUOTED}!A{row}"
    content = edited_sheet(saved(book, tmp_path_factory.getbasetemp()), TITLE, 1, dict.fromkeys(dropped))
    book = openpyxl.load_workbook(io.BytesIO(content))
    sheet, index = book.worksheets
    kept = [row for row in range(2, 10) if row not in dropped]
    assert (sheet.max_row, list(book.defined_names)) == (len(kept) + 1, [f"row_{row}" for row in kept])
    for new, old in enumerate(kept, 2):
        name, label, note = sheet[new]
        shown = sheet.row_dimensions[new]
        assert (name.value, name.hyperlink.target) == (f"r{old}", f"https://example.com/r{old}")
        assert (label.font.size, note.comment.text) == (old, f"about r{old}")
        assert (shown.height, shown.hidden, shown.outlineLevel) == (20 + old, old % 3 == 0, old % 4)
        assert book.defined_names[f"row_{old}"].attr_text == f"{QUOTED}!$A${new}"
        assert index.cell(old, 1).hyperlink.location == f"{QUOTED}!A{new}"
        assert index.cell(old, 2).hyperlink.target == f"#{QUOTED}!A{new}"
    assert not any(cell.hyperlink for row in dropped for cell in index[row])
    parts = parts_of(content)
    (boxes,) = (text for name, text in parts.items() if name.endswith(".vml"))
    assert re.findall(r"Row>(\d+)<", boxes) == [str(row) for row in range(1, len(kept) + 1)]
    everything = "".join(parts.values())
    assert not any(f"{text}{row}" in everything for row in dropped for text in ("note ", ".com/r", "about r"))


def test_ranges_shrink_and_rules_keep_their_meaning(tmp_path):
    book, sheet = workbook()
    sheet.add_table(Table(displayName="Samples", ref="A1:C9"))
    sheet.print_area, sheet.print_title_rows, sheet.freeze_panes = "A1:C9", "1:1", "A4"
    for row in (2, 3, 7):
        sheet.row_breaks.append(Break(row))
    sheet.conditional_formatting.add("A6:C9", FormulaRule(['AND($B6="a", COUNTIF($A$2:$A6,$A$9)=0)']))
    sheet.conditional_formatting.add("A3", FormulaRule(["TRUE"]))
    sheet.add_data_validation(DataValidation("list", "Lists!$A$3:$A$6", sqref="B2:B1048576 C3 C8"))
    book.create_sheet("Lists").add_data_validation(DataValidation("list", f"{QUOTED}!$A$2:$A$9", sqref="A6"))
    sheet, lists = edited(book, tmp_path, {3: None, 6: None}).worksheets
    table = sheet.tables["Samples"]
    assert (table.ref, table.autoFilter.ref, sheet.print_area) == ("A1:C7", "A1:C7", f"{QUOTED}!$A$1:$C$7")
    assert (sheet.print_title_rows, sheet.freeze_panes, sheet.sheet_view.pane.ySplit) == ("$1:$1", "A3", 2)
    assert [each.id for each in sheet.row_breaks.brk] == [2, 5]
    assert [(str(each.sqref), each.rules[0].formula) for each in sheet.conditional_formatting] == [
        ("A5:C7", ['AND($B5="a", COUNTIF($A$2:$A5,$A$7)=0)'])
    ]
    rules = [rule for each in (sheet, lists) for rule in each.data_validations.dataValidation]
    assert [(str(rule.sqref), rule.formula1) for rule in rules] == [
        ("B2:B1048576 C6", "Lists!$A$3:$A$6"),
        ("A6", f"{QUOTED}!$A$2:$A$7"),
    ]


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.dictionaries(st.integers(2, 9), st.sampled_from(["a", "b", None]), min_size=1))
def test_rows_of_a_merged_range_keep_its_value(tmp_path_factory, edits):
    book, sheet = workbook("aaaabbba")
    for area in ("B2:B5", "B6:B8", "C3:D6"):
        sheet.merge_cells(area)
    sheet = edited(book, tmp_path_factory.getbasetemp(), edits).active
    shown = {(cell.row, cell.column): cell.value for row in sheet.rows for cell in row}
    for area in sheet.merged_cells.ranges:
        shown |= dict.fromkeys(area.cells, shown[area.min_row, area.min_col])
    assert [[shown[row, column] for column in (1, 2, 3)] for row in range(2, sheet.max_row + 1)] == [
        [f"r{row}", edits.get(row, label), f"note {3 if 3 <= row <= 6 else row}"]
        for row, label in enumerate("aaaabbba", 2)
        if edits.get(row, label)
    ]


@pytest.mark.parametrize(
    ("labels", "label", "expected"),
    [
        ([None, 3, 5], "5", 5),
        ([3, 3], "5", 5),
        ([False, False], "True", True),
        (["1", "2"], "2", "2"),
        (["1.0", "2.0"], "2", "2.0"),
        (["a", "a"], "=1+1", "=1+1"),
        (["a", 7], "7", 7),
        (["a", datetime.datetime(2020, 1, 2)], "2020-01-02 00:00:00", datetime.datetime(2020, 1, 2)),
    ],
)
def test_a_new_label_is_written_as_the_others_are(labels, label, expected, tmp_path):
    cell = edited(workbook(labels)[0], tmp_path, {2: label}).active["B2"]
    assert (cell.value, type(cell.value)) == (expected, type(expected))
    assert cell.data_type != "f"


def test_what_excel_and_libreoffice_add_stays(tmp_path):
    validation = (
        '<extLst><ext uri="u" xmlns:x14="urn:x14"><x14:dataValidations count="1" xmlns:xm="urn:xm">'
        '<x14:dataValidation type="list"><x14:formula1><xm:f>Lists!$A$1:$A$4</xm:f></x14:formula1>'
        "<xm:sqref>B2:B9</xm:sqref></x14:dataValidation></x14:dataValidations></ext></extLst></worksheet>"
    )
    book, sheet = workbook()
    sheet["D9"], sheet["E9"] = 0.5, True
    ignorable = 'xmlns:mc="urn:mc" xmlns:xr="urn:xr" mc:Ignorable="xr"'
    path = saved(
        book,
        tmp_path,
        [
            (SHEET, "<worksheet", f"<worksheet {ignorable}"),
            (SHEET, "</worksheet>", validation),
            (SHEET, "<v>0.5</v>", "<v>0.30000000000000004</v>"),
            (SHEET, "<v>1</v></c></row></sheetData>", "<f>TRUE()</f><v>1</v></c></row></sheetData>"),
            ("customXml/item1.xml", "", "<mine/>"),
        ],
    )
    before, after = parts_of(path.read_bytes()), parts_of(edited_sheet(path, TITLE, 1, {2: None}))
    assert all(text in after[SHEET] for text in (ignorable, ">0.30000000000000004<", ">B2:B8<", "$A$1:$A$4"))
    assert all(after[name] == before[name] for name in ("customXml/item1.xml", "xl/styles.xml"))


def add_chart(sheet):
    chart = BarChart()
    chart.add_data(Reference(sheet, 1, 1, 1, 4))
    sheet.add_chart(chart)


def add_picture(sheet):
    Image.new("L", (2, 2)).save(picture := io.BytesIO(), "PNG")
    sheet.add_image(SheetImage(picture), "D5")


def add_rule(formula):
    return lambda sheet: sheet.conditional_formatting.add("A3:A9", FormulaRule([formula]))


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (
            lambda sheet: sheet.parent.create_sheet("Sums").append(["=1+1"]),
            "formulas .*A1 of the sheet 'Sums'",
        ),
        (add_chart, "charts"),
        (add_picture, "pictures or shapes"),
        (add_rule("A3=A2"), "depends on where rows are"),
        (add_rule("A3=$C$4"), "depends on where rows are"),
        (add_rule('A3=INDIRECT("A7")'), "depends on where rows are"),
        (lambda sheet: sheet.add_table(Table(displayName="Side", ref="C4:C6")), "would lose its header"),
    ],
)
def test_what_would_go_wrong_is_refused_unless_nothing_changes(add, message, tmp_path):
    book, sheet = workbook()
    add(sheet)
    path = saved(book, tmp_path)
    with pytest.raises(UsageError, match=f"{message}.*save it as CSV"):
        edited_sheet(path, TITLE, 1, {4: None})
    assert edited_sheet(path, TITLE, 1, {}) == path.read_bytes()


@pytest.mark.parametrize(
    ("part", "end", "unknown"),
    [
        (SHEET, "</worksheet>", "<novelty/>"),
        (SHEET, "</worksheet>", "<extLst><ext><novelty/></ext></extLst>"),
        (
            "xl/_rels/workbook.xml.rels",
            "</Relationships>",
            '<Relationship Id="n" Type="urn:/novelty" Target="n"/>',
        ),
    ],
)
def test_unknown_content_is_refused(part, end, unknown, tmp_path):
    path = saved(workbook()[0], tmp_path, [(part, end, unknown + end)])
    with pytest.raises(UsageError, match="'novelty'"):
        edited_sheet(path, TITLE, 1, {4: None})


def test_a_picture_stays_where_only_labels_change(tmp_path):
    book, sheet = workbook()
    add_picture(sheet)
    sheet = edited(book, tmp_path, {2: "b"}).active
    assert (sheet["B2"].value, len(sheet._images)) == ("b", 1)
