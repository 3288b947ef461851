"""Each folder in ../shared/cases imitates another tool's export, and says what is right for it."""

import csv
import json

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

import segacil_ext as sx
from tests.support import SHARED, shared

CASES = sorted(path.parent.name for path in SHARED.glob("cases/*/expected.json")) or ["absent"]
QUICK = "--encoder", "none", "--width", 256


def areas(out, name):
    with (out / "areas.csv").open(encoding="utf-8-sig") as file:
        return {row["image"]: row for row in csv.DictReader(file) if row["class"] == name}


@pytest.fixture
def predicted(segacil, tmp_path):
    """Learns a case, and predicts one of its folders."""

    def run(name, folder="new", *flags):
        data, model, out = shared(f"cases/{name}/data"), tmp_path / "model", tmp_path / "out"
        assert not segacil("learn", model, "--data", data, *QUICK).returncode
        result = segacil("predict", model, data / folder, "--out", out, *flags)
        assert not result.returncode, result.stderr
        return out, result

    return run


@pytest.mark.parametrize("name", CASES)
def test_a_folder_as_another_tool_exports_it(segacil, name, tmp_path):
    data = shared(f"cases/{name}/data")
    expected = json.loads((data.parent / "expected.json").read_text())
    flags = expected.get("flags", [])
    found = json.loads(segacil("check", data, "--json", *flags).stdout)
    if found["problems"]:
        word = "(see --" if expected.get("may_refuse") else expected.get("may_refuse_with_word")
        assert word, found["problems"]
        assert word in found["problems"][0].replace(str(data), "").lower()
        return
    for split in found["splits"].values():
        if "background" not in expected["pixels"] and not expected["void"]:
            split["pixels"].pop("background", None)
        assert split == {"pixels": expected["pixels"], "void": expected["void"]}
    assert not segacil("learn", tmp_path / "model", "--data", data, *QUICK, *flags).returncode
    folder = sx.open_folder(data, threshold=1 if flags else None)
    images = {sample.image for sample in folder.survey().readings}
    assert not segacil("predict", tmp_path / "model", *images, "--out", tmp_path / "out").returncode


@pytest.mark.parametrize(
    ("name", "folder", "label", "column", "wanted"),
    [
        ("area_in_own_units", "new", "cell", "area", 225),
        ("display_lut", "new", "cell", "pixels", 1800),
        ("nodata_predicted", "images", "water", "pixels", 600),
        ("transparent_border", "new", "water", "pixels", 600),
        ("lowest_float_nodata", "images", "water", "pixels", 1800),
        ("infrared_tagged_alpha", "images", "tree", "pixels", 1800),
    ],
)
def test_an_area(predicted, name, folder, label, column, wanted):
    for row in areas(predicted(name, folder)[0], label).values():
        assert float(row[column]) == pytest.approx(wanted, rel=0.03)


@pytest.mark.parametrize("name", ["axes_in_another_order", "labelme_renumbered"])
def test_labels_lie_on_their_own_images(name):
    for sample in sx.open_folder(shared(f"cases/{name}/data")).survey().dataset.samples:
        image, mask = (part.numpy() for part in sample.read())
        assert image[0][mask == 0].std() < 20


def test_no_data_stays_no_data(predicted):
    with rasterio.open(predicted("nodata_predicted", "images")[0] / "s0.tif") as file:
        assert (file.read_masks(1) == 0).sum(1).tolist() == [16] * 96


def test_each_file_is_read_or_named(predicted):
    out, result = predicted("formats_passed_over")
    assert sorted(path.name for path in out.glob("*.png")) == ["a.png", "b.png", "c.png"]
    assert "d.HEIC" in result.stderr


def test_a_world_file_carries_over(predicted):
    out, _ = predicted("world_file")
    for name in ("tile.png", "tile.tif"):
        with rasterio.open(out / name) as file:
            assert file.transform[:6] == (0.5, 0, 500000, 0, -0.5, 4100000)
            assert np.array_equal(file.read(1), Image.open(out / "tile.png"))


def test_a_voxels_size_is_kept(predicted):
    out, _ = predicted("voxel_size_lost")
    with tifffile.TiffFile(out / "movie.tif") as movie, tifffile.TiffFile(out / "flat.tif") as flat:
        said = movie.imagej_metadata
        assert [said[key] for key in ("slices", "frames", "spacing", "unit")] == [3, 2, 2, "um"]
        assert movie.pages.first.resolution == flat.pages.first.resolution == (4, 4)


def test_a_range_comes_from_all_slices(predicted, tmp_path):
    predicted("stacks_that_start_empty", "images")
    assert sx.Segmenter.load(tmp_path / "model").intake.ranges[0][1] > 2000


@pytest.mark.parametrize(("name", "scene"), [("landsat", "scene"), ("buildings", "town")])
def test_a_real_map_needs_no_flag(segacil, tmp_path, name, scene):
    data, model, out = shared(f"maps/{name}"), tmp_path / "model", tmp_path / "out"
    assert not segacil("learn", model, "--data", data, *QUICK).returncode
    assert not segacil("predict", model, data / "images", "--out", out).returncode
    (sample,) = sx.open_folder(data).survey().dataset.samples
    with rasterio.open(out / f"{scene}.tif") as made, rasterio.open(sample.image) as image:
        assert (made.crs, made.transform) == (image.crs, image.transform)
        truth, codes = sample.stored()[1], made.read(1)
        assert (codes == truth)[truth != 255].mean() > 0.85
        assert set(np.unique(codes)) == set(np.unique(truth)) - {255}
        (row,) = areas(out, "forest" if name == "landsat" else "building").values()
        assert (float(row["area"]), row["unit"]) == ((codes == 1).sum() * made.res[0] ** 2, "m2")
