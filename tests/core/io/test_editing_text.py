"""Copies of CSV and JSON files, byte for byte."""

import pytest

from nlcore import UsageError
from nlcore.io.editing import edited_csv, edited_json


def test_quotation_marks_may_be_ordinary_characters():
    content = b'text\tlabel\n"open\ta\nshut"\t"b\n5" disk\ta'
    edits = {2: '"b', 3: "a", 4: None}
    assert edited_csv(content, "\t", 1, edits, quoted=False) == b'text\tlabel\n"open\t"b\nshut"\ta\n'
    with pytest.raises(UsageError, match="does not quote"):
        edited_csv(content, "\t", 1, {2: "a\tb"}, quoted=False)


def test_a_space_after_each_separator_stays():
    assert edited_csv(b"x, label\n1, a\n2, b\n", ",", 1, {2: "b"}) == b"x, label\n1, b\n2, b\n"
    assert edited_csv(b"x,label\n1, a\n2,b\n", ",", 1, {2: "b"}) == b"x,label\n1,b\n2,b\n"


@pytest.mark.parametrize("old", ['{"x":1,"label":null}', '{"x":1,"label":[]}', '{"x":1}'])
@pytest.mark.parametrize(
    ("other", "label", "expected"),
    [
        ('["spam"]', "spam", '["spam"]'),
        ('["ham"]', "spam", '["spam"]'),
        ("[1]", "2", "[2]"),
        ("2.0", "2", "2.0"),
        ("1.0", "2", "2.0"),
        ("1", "2", "2"),
        ('"1"', "2", '"2"'),
        ('"2.0"', "2", '"2.0"'),
        ('"1.0"', "2", '"2.0"'),
        ("true", "True", "true"),
        ("true", "False", "false"),
        (r'"caf\u00e9"', "café", r'"caf\u00e9"'),
    ],
)
def test_a_json_label_has_the_form_of_the_others(old, other, label, expected):
    second = f'\n{{"label":{other}}}'
    assert edited_json((old + second).encode(), "label", {1: label}).decode() == (
        f'{{"x":1,"label":{expected}}}{second}'
    )


def test_json_lines_keep_every_other_byte():
    row = '{ "n" : 1e400, "p":0.10000000000000000001,"s":"\\ud83d\\/é\u2028", "meta":{"label":"%s"} }\r\n'
    content = "\ufeff" + row % "a" + "\r\n" + row % "a" + row % "b" + '{"meta": null}'
    expected = "\ufeff" + row % "b" + "\r\n" + row % "b" + '{"meta": {"label": "a"}}'
    assert edited_json(content.encode(), "meta.label", {1: "b", 3: None, 5: "a"}).decode() == expected


@pytest.mark.parametrize("dropped", [0, 1, 2])
def test_a_json_list_keeps_its_layout(dropped):
    def listing(records):
        return (
            "\ufeff[\r\n" + ",\r\n".join(f"\t{{\r\n\t\t{each}\r\n\t}}" for each in records) + "\r\n]\n"
        ).encode()

    records = ['"x": "],"', '"x": 1.50', '"x": [{}]', '"x": 2', '"label": [ "a" ]']
    expected = [*records[:3], '"x": 2,\r\n\t\t"label": [ "a" ]']
    del expected[dropped]
    assert edited_json(listing(records), "label", {dropped: None, 3: "a", 4: None}) == listing(expected)


def test_a_label_replaces_no_other_json_value():
    with pytest.raises(UsageError, match='would replace "mine"'):
        edited_json(b'{"meta": "mine"}\n{"meta": {"label": 1}}', "meta.label", {1: "1"})
