"""Images as people save them, and the files that lie about them."""

import shutil
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from segacil_ext.labels.mask_file import MaskFile, read_values
from segacil_ext.raster import images, picture
from tests.folders import digest, inspected, rewrite, scene, write


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "data", ["car", "tree"])


def orientation(value):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = value
    return exif


@pytest.mark.parametrize(
    ("form", "suffix", "options"),
    [
        (lambda x: Image.fromarray(x).convert("RGBA"), ".PNG", {}),
        (lambda x: Image.fromarray(x).convert("CMYK"), ".tif", {}),
        (lambda x: x, ".webp", {"lossless": True}),
        (np.rot90, ".png", {"exif": orientation(6)}),
        (np.rot90, ".tiff", {"exif": orientation(6)}),
        (np.fliplr, ".png", {"exif": orientation(2)}),
    ],
)
def test_each_form_reads_as_the_rgb_image(root, form, suffix, options):
    clean = digest(root)
    rewrite(root / "images", form, suffix, **options)
    assert digest(root) == clean


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x[..., 0],
        lambda x: x[..., 0].astype(np.uint16) * 257,
        lambda x: Image.fromarray(x[..., 0]).convert("LA"),
        lambda x: Image.fromarray(x[..., 0]).convert("P"),
    ],
)
def test_grey_of_any_depth_reads_as_three_equal_channels(root, form):
    rewrite(root / "images", lambda x: x[..., [0, 0, 0]])
    clean = digest(root)
    rewrite(root / "images", form)
    assert digest(root) == clean


@pytest.mark.parametrize(("name", "mode"), [("a.JPG", "RGB"), ("a.jpeg", "CMYK")])
def test_a_turned_jpeg_comes_upright_in_its_colours(tmp_path, name, mode):
    image = scene(0)[0]
    turned = Image.fromarray(np.rot90(image)).convert(mode)
    turned.save(tmp_path / name, quality=100, subsampling=0, exif=orientation(6))
    assert images.is_picture(tmp_path / name)
    read = images.read_picture(tmp_path / name).values.whole()
    assert np.abs(read.astype(int) - image).max() < 6


def test_a_mask_that_ignores_the_rotation_is_told_so(root):
    rewrite(root / "images", lambda x: x, exif=orientation(6))
    assert "without the image's EXIF rotation" in inspected(root)[1].problems[0]


def test_names_and_litter_change_nothing(root):
    clean = digest(root)
    for kind, form in (("images", "NFC"), ("masks", "NFD")):
        (root / kind / "0.png").rename(root / kind / unicodedata.normalize(form, "été 1.5 [a].png"))
        (root / kind / "sub").mkdir()
        (root / kind / "1.png").rename(root / kind / "sub/2.png")
        for name in (".DS_Store", "._2.png", "Thumbs.db", "notes.txt"):
            (root / kind / name).write_bytes(b"\0\5\26\7")
    assert digest(root) == clean
    assert not inspected(root)[1].warnings


def test_every_problem_is_found_in_one_pass(root, monkeypatch):
    path = root / "images/0.png"
    path.write_bytes(path.read_bytes()[:2000])
    shutil.copy(root / "images/1.png", root / "images/1.jpg")
    Image.new("RGB", (100, 100)).save(root / "images/2.png")
    for module in (images, picture):
        monkeypatch.setattr(module, "MAX_PIXELS", 9999)
    problems = "\n".join(inspected(root)[1].problems)
    for part in ("0.png is truncated", "1.png have one stem", "2.png is past the limit of 9,999"):
        assert part in problems


@pytest.mark.parametrize(
    "exif", [orientation(0), orientation(9), b"Exif\0\0II*\0\xff\xff", b"Exif\0\0no"]
)
def test_an_odd_exif_tag_is_passed_over(root, exif):
    clean = digest(root)
    rewrite(root / "images", lambda x: x, exif=exif)
    assert digest(root) == clean


@pytest.mark.parametrize("turn", [2, 3, 4])
def test_a_tag_that_keeps_the_size_is_warned_of_unless_the_mask_has_it_too(root, turn):
    rewrite(root / "images", lambda x: x, exif=orientation(turn))
    assert "mirrors or turns 4 of the images" in inspected(root)[1].warnings[0]
    rewrite(root / "masks", lambda x: x, exif=orientation(turn))
    assert not inspected(root)[1].warnings


@pytest.mark.parametrize("turn", range(1, 9))
def test_images_and_tiff_masks_are_turned_as_a_viewer_turns_them(tmp_path, turn):
    values = np.arange(12, dtype=np.uint8).reshape(3, 4)
    for name in ("a.png", "a.tif"):
        Image.fromarray(values).save(tmp_path / name, exif=orientation(turn))
    shown = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    assert np.array_equal(images.read_picture(tmp_path / "a.png").values.whole()[..., 0], shown)
    assert np.array_equal(read_values(MaskFile(tmp_path / "a.tif")).codes.plane().whole(), shown)
