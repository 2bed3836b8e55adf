"""A folder's copy: a sample's own files follow it, and no other's do."""

import pytest

from nl_plugins.data.folder import Folder
from nlcore import UsageError


def corrected(folder, names, changes, contents=None):
    """Each file holds its own old path, so the result maps new paths to old ones."""
    for name, text in ({name: name for name in names} | (contents or {})).items():
        (folder / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "a" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    Folder(path=folder / "a").write_corrected(changes, {}, out := folder / "b")
    return {path.relative_to(out).as_posix(): path.read_text() for path in out.rglob("*") if path.is_file()}


def same(*names):
    return {name: name for name in names}


def test_companions_move_are_renamed_and_are_left_out_with_their_picture(tmp_path):
    forms = [
        "{}/{}.png",
        "{}/{}.txt",
        "{}/{}.png.json",
        "{}/{}_mask.npy",
        "{}/._{}.png",
        "__MACOSX/{}/._{}.png",
    ]

    def files(label, stem):
        return [form.format(label, stem) for form in forms]

    staying = [*files("cat", "1"), *files("dog", "0.5"), *files("dog", "0_b"), "dog/notes.txt"]
    names = [*files("cat", "0"), *files("dog", "0"), *staying]
    new = corrected(tmp_path, names, {"cat/0.png": None, "dog/0.png": "cat"})
    assert new == same(*staying) | dict(zip(files("cat", "0-2"), files("dog", "0"), strict=True))


@pytest.mark.parametrize("taken", ["cat/A.PNG", "cat/a.jpg", "cat/a.xmp", "cat/a_caption.txt", "cat/a_b.png"])
def test_a_moved_picture_gains_no_file_and_loses_none(taken, tmp_path):
    staying = [taken, "cat/z.png", "dog/z.png"]
    new = corrected(tmp_path, [*staying, "dog/a.png", "dog/a_b.txt"], {"dog/a.png": "cat"})
    assert new == same(*staying) | {"cat/a-2.png": "dog/a.png", "cat/a-2_b.txt": "dog/a_b.txt"}


def test_pictures_that_share_a_caption_each_keep_it(tmp_path):
    staying = ["cat/z.png", "dog/a.jpg", "dog/a.txt"]
    new = corrected(tmp_path, [*staying, "dog/a.png"], {"dog/a.png": "cat"})
    assert new == same(*staying) | {"cat/a.png": "dog/a.png", "cat/a.txt": "dog/a.txt"}


@pytest.mark.parametrize("mask", ["{}_mask.png", "{}.png"])
def test_a_mask_that_is_a_picture_follows_unless_it_has_its_own_decision(mask, tmp_path):
    names = [form.format(stem) for stem in ("cat/0", "dog/0", "dog/1") for form in ("{}.jpg", mask)]
    new = corrected(tmp_path, names, {"dog/0.jpg": "cat", mask.format("dog/1"): None})
    moved = {"cat/0-2.jpg": "dog/0.jpg", mask.format("cat/0-2"): mask.format("dog/0")}
    assert new == same(*names[:2], "dog/1.jpg") | moved


def test_a_picture_that_its_annotation_names_keeps_its_name(tmp_path):
    annotation = '{"imagePath": "0.png"}'
    names = ["cat/0.png", "dog/0.png", "dog/1.png"]
    new = corrected(tmp_path, names, {"dog/0.png": "cat"}, {"dog/0.json": annotation})
    assert (new["cat/from-dog/0.png"], new["cat/from-dog/0.json"]) == ("dog/0.png", annotation)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,caption\ndog/my é.png,asleep"),
        ("coco.json", r'{"file_name": "dog\/my \u00e9.png"}'),
        ("meta/train.txt", "dog/my é\n"),
        ("dog/list.tsv", "my é.png\t1".encode("utf-16")),
        ("labels/dog/my é.txt", "0 0.5 0.5 1 1"),
        ("dog/boxes/my é.xml", "<box/>"),
    ],
)
def test_a_file_that_refers_to_a_changed_picture_from_elsewhere_is_refused(name, content, tmp_path):
    names = ["cat/1.png", "dog/1.png", "dog/my é.png"]
    with pytest.raises(UsageError, match=f"{name} .*dog/my é.png.*out of"):
        corrected(tmp_path, names, {"dog/my é.png": "cat"}, {name: content})
    Folder(path=tmp_path / "a").write_corrected({"dog/1.png": "cat"}, {}, tmp_path / "c")
    assert (tmp_path / "c" / name).read_bytes() == (tmp_path / "a" / name).read_bytes()


def test_an_emptied_class_folder_goes_unless_another_split_has_the_class(tmp_path):
    names = ["train/train/cat/1.png", "train/train/dog/1.png", "train/train/owl/old/1.png", "test/dog/1.png"]
    corrected(tmp_path, names, {names[2]: None, names[3]: "cat"})
    folders = {path.relative_to(tmp_path / "b").as_posix() for path in (tmp_path / "b").rglob("*/")}
    assert folders == {
        "train",
        "train/train",
        "train/train/cat",
        "train/train/dog",
        "test",
        "test/cat",
        "test/dog",
    }


def test_links_become_files_and_nothing_is_written_through_one(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/1.png").write_text("stored")
    (tmp_path / "a/dog").mkdir(parents=True)
    (tmp_path / "a/cat").symlink_to("../store")
    (tmp_path / "a/dog/1.png").symlink_to("../../store/1.png")
    (tmp_path / "a/dog/up").symlink_to("..")
    (tmp_path / "a/.copy").symlink_to("../b")
    new = corrected(tmp_path, ["dog/2.png"], {"dog/1.png": "cat"})
    assert new == {"cat/1.png": "stored", "cat/1-2.png": "stored", "dog/2.png": "dog/2.png"}
    assert [path.name for path in (tmp_path / "store").iterdir()] == ["1.png"]
