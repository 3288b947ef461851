"""Images of more than 8 bits or three bands, stacks, and GeoTIFFs."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import segacil_ext as sx
from segacil_ext.raster.images import read_picture
from tests import folders
from tests.support import head_of, same, sums

SHOWN = ["background", "car", "tree"]
FILTERS = "--encoder", "none"


def grey(seed):
    """Each class has its own level, and the levels fill a byte."""
    truth = folders.scene(seed, SHOWN)[1]
    image = truth * 110 + np.random.RandomState(seed).randint(36, size=truth.shape)
    return image.astype(np.uint8), truth


def write(root, change, seeds=range(3), **options):
    folders.write(root, SHOWN[1:], seeds, SHOWN)
    for seed in seeds:
        (root / f"images/{seed}.png").unlink()
        tifffile.imwrite(root / f"images/{seed}.tif", change(grey(seed)[0]), **options)
    return root


def agreement(path, seed):
    return (np.array(Image.open(path)) == grey(seed)[1]).mean()


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda x: x.astype(np.uint16) * 257, {"bigtiff": True, "byteorder": ">"}),
        (lambda x: x.astype(np.uint16) * 16, {"tile": (16, 16), "compression": "lzw"}),
        (lambda x: x.astype(np.uint16) + 100, {"compression": "zstd"}),
        (lambda x: x.astype(np.int16) * 8 - 1000, {}),
        (lambda x: x.astype(np.float32) * 1.5 + 12, {"imagej": True}),
        (lambda x: x / 255, {}),
    ],
)
def test_any_depth_gives_the_model_of_8_bits(learn, tmp_path, change, options):
    learn(tmp_path / "bytes", write(tmp_path / "a", lambda x: x), *FILTERS)
    ends = change(np.uint8([0, 255])).tolist()
    given = [] if ends in ([0, 1], [0, 65535]) else ["--range", *ends]
    result = learn(tmp_path / "deep", write(tmp_path / "b", change, **options), *FILTERS, *given)
    assert "are read as black to white" in result.stderr
    assert same(sums(head_of(tmp_path / "bytes")), sums(head_of(tmp_path / "deep")))


def test_the_range_is_kept_and_a_far_image_is_warned_of(learn, refused, segacil, tmp_path):
    def with_a_hot_pixel(image):
        return np.where(np.arange(image.size).reshape(image.shape), image, np.uint16(60_000))

    learn(model := tmp_path / "model", write(tmp_path / "dim", with_a_hot_pixel), *FILTERS)
    ranges = sx.Segmenter.load(model).intake.ranges
    assert 255 <= ranges[0][1] < 330
    bright = write(tmp_path / "bright", lambda x: x.astype(np.uint16) * 16, [5])
    predict = "predict", model, bright / "images", "--out", tmp_path / "out"
    assert "far from the" in segacil(*predict).stderr
    assert not segacil(*predict, "--range", 0, 16 * ranges[0][1]).stderr
    dim = sx.Segmenter.load(model).predict(grey(5)[0].astype(np.uint16))
    assert np.array_equal(Image.open(tmp_path / "out/5.png"), dim)
    refused("another range", "learn", model, "--data", bright, "--range", 0, 4095)
    assert "far from the" in learn(model, bright).stderr
    assert sx.Segmenter.load(model).intake.ranges == ranges


@pytest.mark.parametrize(
    ("bands", "options"),
    [
        (2, {"imagej": True, "metadata": {"axes": "CYX"}}),
        (5, {"ome": True, "metadata": {"axes": "CYX"}, "compression": "zlib"}),
        (4, {"photometric": "minisblack", "planarconfig": "separate"}),
    ],
)
def test_only_the_last_band_shows_the_classes(learn, segacil, tmp_path, bands, options):
    def banded(image):
        noise = np.random.RandomState(image.sum()).randint(3000, size=(bands - 1, *image.shape))
        return np.concatenate([noise, image[None]]).astype(np.uint16)

    learn(model := tmp_path / "model", write(tmp_path / "a", banded, **options), *FILTERS)
    other = write(tmp_path / "b", banded, [7], **options) / "images/7.tif"
    segacil("predict", model, other, "--out", tmp_path / "out")
    assert agreement(tmp_path / "out/7.png", 7) > 0.9
    own = sx.Segmenter.load(model).predict(tifffile.imread(other))
    assert np.array_equal(own, Image.open(tmp_path / "out/7.png"))
    Image.new("RGB", (9, 9)).save(tmp_path / "rgb.png")
    assert (
        f"the model reads {bands}"
        in segacil("predict", model, tmp_path / "rgb.png", "--out", tmp_path / "out").stderr
    )


def test_cells_take_the_chosen_channels(learn, tmp_path):
    data = write(
        tmp_path / "a", lambda x: np.stack([x * 0] * 3 + [x]), imagej=True, metadata={"axes": "CYX"}
    )
    assert "--channels" in learn(tmp_path / "first", data, "--features", "cells").stderr
    learn(tmp_path / "chosen", data, "--channels", 4, 4, 4, "--features", "cells")
    learn(tmp_path / "grey", write(tmp_path / "b", lambda x: x), "--features", "cells")
    assert same(sums(head_of(tmp_path / "chosen")), sums(head_of(tmp_path / "grey")))


@pytest.mark.parametrize(
    "options",
    [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True, "compression": "zlib"}],
)
def test_a_stack_is_its_slices_and_is_predicted_as_a_stack(
    learn, segacil, refused, tmp_path, options
):
    learn(tmp_path / "apart", write(tmp_path / "a", lambda x: x, range(6)), *FILTERS)
    data = write(tmp_path / "b", None, [])
    images, masks = (
        np.reshape(part, (2, 3, 48, 64)) for part in zip(*map(grey, range(6)), strict=True)
    )
    for name, values in {"images": images, "masks": masks}.items():
        tifffile.imwrite(data / name / "s.tif", values, metadata={"axes": "TZYX"}, **options)
    learn(model := tmp_path / "model", data, *FILTERS)
    assert same(sums(head_of(model)), sums(head_of(tmp_path / "apart")))

    predict = "predict", model, data / "images", "--out", tmp_path / "out", "--confidence"
    assert [segacil(*predict).returncode for _ in range(2)] == [0, 0]
    assert (tifffile.imread(tmp_path / "out/s.tif") == masks).mean() > 0.97
    assert tifffile.imread(tmp_path / "out/confidence/s.tif").shape == masks.shape
    assert "s.tif[6],tree" in (tmp_path / "out/areas.csv").read_text()
    tifffile.imwrite(tmp_path / "out/s.tif", masks[0, 0])
    refused("would be lost", *predict)
    assert "6 images" in segacil("forget", model, data / "images").stdout


def test_pages_that_lie_apart_are_read_from_their_own_places(tmp_path):
    values = np.arange(96, dtype=np.uint8).reshape(2, 6, 8)
    first, second = map(Image.fromarray, values)
    described = "ImageJ=1.53t\nimages=2\nchannels=2\n"
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second], description=described)
    assert np.array_equal(
        read_picture(tmp_path / "a.tif").values.whole(), np.moveaxis(values, 0, -1)
    )


def test_a_colour_png_keeps_its_16_bits(tmp_path):
    values = np.arange(36, dtype=np.uint16).reshape(3, 4, 3)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    assert np.array_equal(read_picture(tmp_path / "a.png").values.whole(), values)


@pytest.mark.parametrize(
    ("shape", "axes", "message"),
    [
        ((17, 8, 8), "CYX", "limit of 16"),
        ((2, 9000, 9000), "ZYX", "80,000,000"),
        ((50_001, 2, 2), "ZYX", "50,000"),
    ],
)
def test_the_limits_are_read_from_the_header(tmp_path, shape, axes, message):
    tifffile.imwrite(
        tmp_path / "a.tif",
        shape=shape,
        dtype="u1",
        imagej=True,
        truncate=True,
        metadata={"axes": axes},
    )
    with pytest.raises(ValueError, match=message):
        read_picture(tmp_path / "a.tif", 0)
