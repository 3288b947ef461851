"""A TIFF means the same at any depth, and nothing of one is passed over in silence."""

import numpy as np
import pytest
import tifffile

from segacil_ext.raster.images import find_images, read_picture, slices_of
from segacil_ext.raster.intake import Intake
from tests.folders import scene
from tests.support import python

IMAGE = scene(0)[0]
GREY = IMAGE[..., 0]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (255 - GREY, {"photometric": "miniswhite"}),
        (np.dstack([255 - IMAGE, GREY // 3]), {"photometric": "separated"}),
        (np.dstack([IMAGE, GREY * 0 + 255]), {"photometric": "rgb", "extrasamples": [2]}),
        (np.dstack([GREY, GREY * 0 + 255]), {"photometric": "minisblack", "extrasamples": [2]}),
    ],
)
def test_16_bits_are_read_as_8_are(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "8.tif", values, **options)
    tifffile.imwrite(tmp_path / "16.tif", values * np.uint16(257), **options)
    shallow, deep = (Intake(3).pixels(read_picture(tmp_path / f"{n}.tif")) for n in (8, 16))
    assert np.abs(shallow.astype(int) - deep).max() <= 1


def test_a_model_that_has_learned_the_stored_values_goes_on_reading_those(tmp_path):
    green = np.zeros((3, 256), np.uint16)
    green[1] = np.arange(256) * 257
    tifffile.imwrite(tmp_path / "a.tif", GREY, imagej=True, colormap=green)
    tifffile.imwrite(tmp_path / "b.tif", GREY * np.uint16(257), photometric="miniswhite")
    now, then = (
        [one.pixels(read_picture(tmp_path / f"{n}.tif"))[..., 0] for n in "ab"]
        for one in (Intake(3), Intake(3, as_stored=True))
    )
    assert np.array_equal(now, [GREY, 255 - GREY])
    assert np.array_equal(then, [0 * GREY, GREY])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"ome": True},
        {"compression": "zlib"},
        {"metadata": None, "compression": "zlib"},
    ],
)
@pytest.mark.parametrize("share", [0.3, 0.5, 0.9])
def test_a_half_copied_stack_is_refused(tmp_path, options, share):
    tifffile.imwrite(
        path := tmp_path / "a.tif", np.stack([GREY] * 6), **{"metadata": {"axes": "ZYX"}} | options
    )
    assert len(slices_of(path)) == 6
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="is truncated"):
        slices_of(path)


def test_a_thumbnail_is_passed_over_and_a_second_scene_is_not(tmp_path):
    for name, other in {"thumbnail": GREY[::4, ::4], "scene": GREY[:, 4:]}.items():
        with tifffile.TiffWriter(tmp_path / f"{name}.tif") as file:
            file.write(GREY), file.write(other)
    assert slices_of(tmp_path / "thumbnail.tif") == [None]
    with pytest.raises(ValueError, match="scenes of different sizes"):
        slices_of(tmp_path / "scene.tif")


def test_a_foreign_file_is_named_unless_a_picture_was_made_from_it(tmp_path):
    for name in ("a.png", "a.CR2", "b.czi", "c.nii.gz", "notes.txt"):
        (tmp_path / name).write_bytes(b"?")
    with pytest.warns(UserWarning, match="left out") as told:
        assert find_images(tmp_path) == [tmp_path / "a.png"]
    first, second = (str(one.message) for one in told)
    assert ("b.czi" in first, "Fiji" in first, "NIfTI" in second) == (True, True, True)


def test_no_librarys_own_line_reaches_the_terminal(tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(path := tmp_path / folder / "a.tif", np.stack([GREY] * 6), imagej=True)
        path.write_bytes(path.read_bytes()[:9000])
    (tmp_path / "classes.txt").write_text("background\ncar")
    assert len(python("-m", "segacil_ext", "check", tmp_path).stderr.splitlines()) == 1
