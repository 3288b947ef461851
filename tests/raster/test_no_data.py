"""What a file declares as no data is void, and does not stain what lies beside it."""

import numpy as np
import pytest
from PIL import Image

import segacil_ext as sx
from segacil_ext.raster.images import read_picture
from tests import folders, maps
from tests.maps import NAMES, save
from tests.support import same, sums

VALID = np.broadcast_to(np.arange(64) < 40, (48, 64))
LOWEST = float(np.finfo(np.float32).min)


def blanked(image, dtype, value):
    return np.where(VALID[..., None], image.astype(dtype), np.array(value, dtype))


def with_alpha(image, top):
    return np.dstack([image, VALID * top]).astype(image.dtype)


FORMS = {
    "zero": lambda path, x: save(path, blanked(x, "u1", 0), nodata=0),
    "-9999": lambda path, x: save(path, blanked(x, "i2", -9999), nodata=-9999),
    "65535": lambda path, x: save(path, blanked(x, "u2", 65535), nodata=65535),
    "the lowest float": lambda path, x: save(path, blanked(x, "f4", LOWEST), nodata=LOWEST),
    "NaN": lambda path, x: save(path, blanked(x, "f8", np.nan)),
    "alpha": lambda path, x: save(path, with_alpha(x, 255)),
    "deep alpha": lambda path, x: save(
        path, with_alpha(x.astype("u2"), 65535), photometric="rgb", alpha="yes"
    ),
    "GDAL's mask": lambda path, x: save(path, x, mask=VALID),
    "a PNG's alpha": lambda path, x: Image.fromarray(with_alpha(x, 255)).save(path, "PNG"),
}


def learned(root):
    model = sx.Segmenter(None, sx.AnalyticHead(79, 128, gamma=30), features="pixels")
    model.learn(root)
    return model


@pytest.mark.parametrize("form", FORMS)
def test_no_data_is_as_if_the_image_ended_there(tmp_path, form):
    root, cut = maps.write(tmp_path / "a", [0]), maps.write(tmp_path / "cut", [0])
    image, truth = folders.scene(0, NAMES)
    FORMS[form](root / "images/0.tif", image)
    save(
        cut / "images/0.tif",
        read_picture(root / "images/0.tif").values.whole()[:, :40],
        photometric="rgb",
    )
    save(cut / "masks/0.tif", truth[:, :40])
    model, alone = learned(root), learned(cut)
    assert all(0 <= low < high <= 255 for low, high in model.intake.ranges)
    assert model.head.counts.equal(alone.head.counts)
    mask, scores = model.predict(root / "images/0.tif"), model.predict_proba(root / "images/0.tif")
    assert (mask[:, 40:] == 255).all()
    assert not scores[..., 40:].any()
    wanted = model.predict_proba(cut / "images/0.tif")
    assert (scores[..., :40] - wanted).abs().max() < 0.05
    if form == "zero":  # as it would be if that were left black
        black = model.predict_proba(blanked(image, "u1", 0))
        assert (black[..., :40] - wanted).abs().max() > 0.15
    assert np.sum(model.evaluate(root, hold_out=False)["confusion"]["pixels"]) == VALID.sum()


@pytest.mark.filterwarnings("ignore:.*far from")
@pytest.mark.parametrize(("dtype", "fill"), [("i2", -9999), ("f4", -3.4e38), ("u2", 65535)])
def test_a_fill_that_is_not_declared_is_no_part_of_the_range(tmp_path, dtype, fill):
    root, (image, truth) = maps.write(tmp_path, [0, 1]), folders.scene(0, NAMES)
    save(root / "images/0.tif", blanked(image, dtype, fill))
    save(root / "images/1.tif", np.full(image.shape, fill, dtype))
    save(root / "masks/0.tif", np.where(VALID, truth, np.uint8(255)))
    save(root / "masks/1.tif", np.full_like(truth, 255))
    model = learned(root)
    assert all(-100 < low < high < 400 for low, high in model.intake.ranges)
    assert (model.predict(root / "images/0.tif").numpy() == truth)[VALID].mean() > 0.95


def test_complex_numbers_are_refused(tmp_path):
    with pytest.raises(ValueError, match="export their amplitude"):
        read_picture(save(tmp_path / "a.tif", np.ones((4, 4), np.complex64)))


def test_a_pure_colour_is_data_though_zero_is_not(tmp_path):
    image = np.uint8([[[255, 0, 0], [0, 0, 0]]])
    assert read_picture(save(tmp_path / "a.tif", image, nodata=0)).valid.whole().tolist() == [
        [True, False]
    ]


def test_infrared_that_is_tagged_as_alpha_is_a_band_even_in_a_tile_where_it_is_flat(tmp_path):
    root, (image, truth) = maps.write(tmp_path, [0]), folders.scene(0, NAMES)
    save(root / "images/0.tif", np.dstack([image[..., [2, 2, 2]] // 99, image[..., 0]]))
    model = sx.Segmenter(None)
    model.learn(root)
    assert model.intake.bands == 4
    assert ((model.predict(root / "images/0.tif") == 1).numpy() == (truth == 1)).mean() > 0.97
    assert model.predict(save(tmp_path / "flat.tif", with_alpha(image, 255))).max() < 255


@pytest.mark.parametrize(
    ("dtype", "blank", "no_data"),
    [("u1", 9, 9), ("i2", -5, None), ("f4", np.nan, None), ("f4", LOWEST, LOWEST)],
)
@pytest.mark.parametrize("threshold", [None, 1])
def test_in_a_mask_it_is_void_and_so_is_a_negative_value(
    tmp_path, dtype, blank, no_data, threshold
):
    root, truth = maps.write(tmp_path, [0]), folders.scene(0, NAMES)[1] == 1
    (root / "classes.txt").write_text("background\ncar")
    save(root / "masks/0.tif", blanked(truth[..., None], dtype, blank), nodata=no_data)
    (sample,) = sx.open_folder(root, threshold=threshold).survey().dataset.samples
    assert np.array_equal(sample.stored()[1], np.where(VALID, truth, 255))


@pytest.mark.parametrize(
    "listed", ["background\ncar\ntree", "car\ntree", "car\ntree\nsign", "1 car\n2 tree"]
)
def test_strokes_whose_0_is_no_data_keep_their_values(tmp_path, listed):
    root, truth = maps.write(tmp_path, [0]), folders.scene(0, NAMES)[1]
    (root / "classes.txt").write_text(listed)
    save(root / "masks/0.tif", truth, nodata=0)
    model = learned(root)
    assert (model.class_names[:3], model.codes[:3], int(model.head.counts[0])) == (
        NAMES,
        [0, 1, 2],
        0,
    )


def test_one_class_on_no_data_is_refused_until_that_is_called_background(tmp_path):
    root, truth = maps.write(tmp_path, [0]), folders.scene(0, NAMES)[1] % 2
    (root / "classes.txt").write_text("background\ncar")
    save(root / "masks/0.tif", truth)
    plain = learned(root)
    save(root / "masks/0.tif", truth, nodata=0)
    with pytest.raises(ValueError, match="nothing to tell it from"):
        learned(root)
    assert same(sums(learned(sx.open_folder(root, outside="background")).head), sums(plain.head))
