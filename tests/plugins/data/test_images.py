import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from nl_plugins.data import images
from nl_plugins.data.decoding import decode
from nl_plugins.data.images import Images, common_shape, deep_levels
from nlcore import UsageError


def saved(image, form="PNG", **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def filled(mode, colour=0, size=(4, 4)):
    return Image.new(mode, size, colour)


@pytest.mark.parametrize(
    ("file", "looks"),
    [
        (saved(filled("CMYK", (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (saved(filled("RGBA", (0, 0, 0, 0))), (255, 255, 255)),
        (saved(filled("RGBA", (255, 0, 0, 128))), (255, 127, 127)),
        (saved(filled("LA", (0, 0))), (255, 255, 255)),
        (saved(filled("RGB", (0, 0, 200)).quantize()), (0, 0, 200)),
        (saved(filled("RGB", (0, 0, 200)).quantize(), "GIF", transparency=0), (255, 255, 255)),
        (saved(filled("L", 90)), (90, 90, 90)),
        (saved(filled("1", 1)), (255, 255, 255)),
        (saved(filled("I;16", 100 * 257)), (100, 100, 100)),
        (saved(filled("I;16B", 100 * 257), "TIFF"), (100, 100, 100)),
        (saved(filled("F", 0.2), "TIFF"), (51, 51, 51)),
        (saved(filled("RGB", (9, 99, 199), (900, 700)), "JPEG"), (9, 99, 199)),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else str(value),
)
def test_a_picture_comes_out_as_it_looks(file, looks):
    assert decode(file, (3, 5, 3)) == pytest.approx(np.broadcast_to(looks, (3, 5, 3)), abs=2)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
def test_a_photo_taken_sideways_stands_upright(form):
    upright = np.zeros((32, 16), np.uint8)
    upright[:8, :8] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = saved(Image.fromarray(np.rot90(upright)), form, exif=exif)
    assert common_shape([file], None) == (32, 16, 1)
    assert decode(file, (32, 16, 1))[..., 0] == pytest.approx(upright.astype(int), abs=8)


@pytest.mark.parametrize(
    ("pictures", "side", "shape"),
    [
        ([("L", (6, 4)), ("I;16", (6, 4)), ("LA", (6, 4))], None, (4, 6, 1)),
        ([("L", (6, 4)), ("P", (6, 4))], None, (4, 6, 3)),
        ([("RGB", (6, 4)), ("L", (10, 20)), ("L", (50, 40))], None, (10, 10, 3)),
        ([("L", (6, 4)), ("L", (10, 20))], 32, (32, 32, 1)),
        ([("L", (600, 800))], None, (224, 224, 1)),
        ([("L", (40, 40))], 16, (16, 16, 1)),
        ([("L", (8, 8))], 16, (8, 8, 1)),
    ],
)
def test_one_shape_serves_all(pictures, side, shape):
    assert common_shape([saved(filled(mode, size=size)) for mode, size in pictures], side) == shape


@pytest.mark.parametrize("limit", [0, 2**20])
def test_broken_images_are_named_at_once(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(images, "MEMORY_LIMIT", limit)
    files = [saved(filled("L")), b"text", tmp_path / "gone.png"]
    with pytest.raises(
        UsageError, match=r"2 images:\n  row 1 \(not one of JPEG.*\n.*gone.png \(No such file"
    ):
        Images(files, common_shape(files, None)).load(skip_broken=False)


def test_a_stream_names_an_image_that_is_cut_short():
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 30), dtype=np.uint8))
    with pytest.raises(UsageError, match=r"row 0 \(.*truncated"):
        Images([saved(noise)[:400]], (4, 4, 1))[0]


def exif_block(*tags):
    """It turns a picture by a quarter. A tag is its number, type, count and four bytes."""
    entries = [struct.pack("<HHI4s", *tag) for tag in ((274, 3, 1, b"\6"), *tags)]
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("exif", "turned"),
    [
        (exif_block((283, 2, 4, b"300")), True),
        (exif_block((282, 2, 2, b"7"), (296, 3, 1, b"\2")), True),
        (exif_block((0x8769, 2, 4, b"abc")), True),
        (exif_block((315, 2, 900, b"\xff\xff")), True),
        (b"Exif\0\0no header here", False),
    ],
    ids=[
        "text for a number",
        "one letter for a fraction",
        "text for an offset",
        "an offset past the end",
        "junk",
    ],
)
def test_damaged_exif_leaves_a_picture_readable_and_upright(form, exif, turned):
    stored = np.zeros((16, 32), np.uint8)
    stored[:8, :8] = 255
    file = saved(Image.fromarray(stored), form, exif=exif, lossless=True)
    upright = np.rot90(stored, -1) if turned else stored
    assert common_shape([file], None)[:2] == upright.shape
    assert decode(file, (*upright.shape, 1))[..., 0] == pytest.approx(upright.astype(int), abs=8)


@pytest.mark.parametrize(
    ("name", "content", "checksum"),
    [(b"tEXt", b"Author\0someone", 0), (b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2**21)), None)],
    ids=["a wrong checksum", "a huge comment"],
)
def test_a_png_is_read_without_a_chunk_that_pillow_refuses(name, content, checksum):
    file = saved(filled("RGB", (0, 0, 200), (4, 2)).quantize(), transparency=0, exif=exif_block())
    checksum = zlib.crc32(name + content) if checksum is None else checksum
    file = file[:33] + len(content).to_bytes(4) + name + content + checksum.to_bytes(4) + file[33:]
    assert common_shape([file], None) == (4, 2, 3)
    assert (decode(file, (4, 2, 3)) == 255).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF"])
def test_a_damaged_file_is_read_or_skipped(form, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)
    random = np.random.default_rng(0)
    sound = saved(Image.fromarray(random.integers(256, size=(12, 20, 3), dtype=np.uint8)), form)
    files = [sound, sound[: len(sound) // 2]]
    for _ in range(60):
        damaged = np.frombuffer(sound, np.uint8).copy()
        damaged[random.integers(300, size=2)] = random.integers(256, size=2)
        files.append(damaged.tobytes())
    deep_levels(files, np.arange(len(files)))
    pixels, rows, (note,) = Images(files, common_shape(files, 8)).load(skip_broken=True)
    assert rows[0] == 0
    assert "row 1 (" in note
    assert len(pixels) + note.count("\n  row ") == len(files)
