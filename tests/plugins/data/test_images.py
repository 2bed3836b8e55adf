import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from nl_plugins.data import images
from nl_plugins.data.images import Images, common_shape, decode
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
