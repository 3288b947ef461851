"""From numbered masks to counts, tables, outlines and scores."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from rasterio import features

import segacil_ext as sx
from tests import discs, maps
from tests.maps import table
from tests.support import shared

QUICK = "--encoder", "none", "--width", 256, "--gamma", 300


@pytest.fixture
def run(segacil):
    def run(*arguments):
        result = segacil(*arguments)
        assert not result.returncode, result.stderr
        return result.stdout

    return run


@pytest.fixture
def model(run, tmp_path):
    run(
        "learn",
        tmp_path / "model",
        "--data",
        discs.write(tmp_path / "train", range(4)),
        "--objects",
        *QUICK,
    )
    return tmp_path / "model"


@pytest.fixture
def test(tmp_path):
    return discs.write(tmp_path / "test", [10, 11])


def test_numbered_masks_are_refused_with_this_flag_first(refused, run, test, tmp_path):
    refused("(see --objects, --threshold", "learn", tmp_path / "plain", "--data", test, *QUICK)
    run("check", test, "--objects")
    run("learn", tmp_path / "plain", "--data", test, "--threshold", 1, *QUICK)
    refused("start a new model", "learn", tmp_path / "plain", "--data", test, "--objects")
    refused(
        "their own features",
        "learn",
        tmp_path / "new",
        "--data",
        test,
        "--objects",
        "--features",
        "cells",
    )


def test_predict_numbers_counts_measures_and_outlines_them(run, model, test, tmp_path):
    run(
        "predict",
        model,
        test / "images",
        "--out",
        out := tmp_path / "out",
        "--polygons",
        "--pixel-size",
        "2mm",
    )
    numbers, rows = tifffile.imread(out / "objects/10.tif"), table(out / "objects.csv")
    assert " ".join(rows[0]) == (
        "image object class pixels area unit x y perimeter diameter major_axis minor_axis "
        "orientation solidity confidence cut mean_1 mean_2 mean_3"
    )
    own = [(int(r["pixels"]), float(r["area"]), r["unit"]) for r in rows if r["image"] == "10.png"]
    assert own == [(n, 4 * n, "mm2") for n in np.bincount(numbers.ravel())[1:]]
    assert [row["count"] for row in table(out / "areas.csv")] == ["", "6"] * 2
    assert set(np.unique(Image.open(out / "10.png"))) == {0, 1}
    listed = json.loads((out / "polygons/10.geojson").read_text())["features"]
    drawn = features.rasterize(
        [(one["geometry"], one["properties"]["object"]) for one in listed], numbers.shape
    )
    assert np.array_equal(drawn, numbers)
    assert listed[0]["properties"]["measurements"]["area"] == own[0][1]
    assert (np.array(Image.open(out / "overlays/10.jpg"))[:96].min(2) > 220).sum() > 200
    assert Image.open(out / "objects/sizes.png").width > 300
    found = sx.Segmenter.load(model).predict_objects(test / "images/10.png")
    assert np.array_equal(found.numbers, numbers)
    assert [row["solidity"] for row in found.table] == pytest.approx(
        [float(r["solidity"]) for r in rows[:6]]
    )


def test_an_export_finds_the_same_and_a_least_area_can_leave_none(run, model, test, tmp_path):
    run("export", model, "--out", small := tmp_path / "small.safetensors")
    for name, source in {"a": model, "b": small}.items():
        run("predict", source, test / "images", "--out", tmp_path / name)
    assert table(tmp_path / "a/objects.csv") == table(tmp_path / "b/objects.csv")
    run(
        "predict",
        small,
        test / "images",
        "--out",
        tmp_path / "b",
        "--min-area",
        500,
        "--pixel-size",
        0.5,
    )
    assert (tmp_path / "b/objects.csv").read_text().split(",")[:2] == ["image", "object"]
    assert (table(tmp_path / "b/objects.csv"), (tmp_path / "b/objects/sizes.png").exists()) == (
        [],
        False,
    )


def test_evaluate_scores_them_and_holds_images_out(run, model, test, tmp_path):
    for data, count in ((test, 12), (tmp_path / "train", 24)):
        scores = json.loads(run("evaluate", model, "--data", data, "--json"))["objects"]
        assert (scores["true"], scores["count_error"], scores["classes"]["cell"]["f1"]) == (
            count,
            0,
            1,
        )
        assert abs(scores["median_size_error"]) < 0.1
    assert "median size" in run("evaluate", model, "--data", test)
    assert "2 new" in run("learn", model, "--data", test)


def test_parts_that_are_held_out_have_no_scores_of_objects(run, test, tmp_path):
    run("learn", model := tmp_path / "model", "--data", test, "--objects", *QUICK)
    scores = json.loads(run("evaluate", model, "--data", test, "--json"))
    assert (scores["held_out"]["by"], scores["objects"]) == ("blocks", None)


def test_any_model_counts_by_shape_and_its_objects_go_when_they_are_not_asked_for(
    run, test, tmp_path
):
    run("learn", model := tmp_path / "model", "--data", test, "--threshold", 1, *QUICK)
    predict = "predict", model, test / "images", "--out", tmp_path / "out"
    run(*predict, "--objects")
    assert 6 <= len(table(tmp_path / "out/objects.csv")) <= 12
    assert (
        json.loads(run("evaluate", model, "--data", test, "--json", "--no-hold-out"))["objects"][
            "true"
        ]
        == 12
    )
    run(*predict)
    assert not list((tmp_path / "out").glob("objects*"))
    assert "count" not in table(tmp_path / "out/areas.csv")[0]


def test_each_slice_is_counted_by_itself_and_a_map_keeps_its_place(run, model, tmp_path):
    images = np.stack([discs.scene(seed)[0] for seed in (10, 11)])
    tifffile.imwrite(tmp_path / "s.tif", images, imagej=True, metadata={"axes": "ZYXS"})
    run(
        "predict",
        model,
        tmp_path / "s.tif",
        maps.save(tmp_path / "m.tif", images[0]),
        "--out",
        out := tmp_path / "out",
    )
    assert tifffile.imread(out / "objects/s.tif").max((1, 2)).tolist() == [6, 6]
    rows = table(out / "objects.csv")
    assert [row["image"] for row in rows[::6]] == ["s.tif[1]", "s.tif[2]", "m.tif"]
    assert float(rows[12]["x"]) == pytest.approx(500_000 + 2 * float(rows[0]["x"]))
    assert sx.raster.images.read_header(out / "objects/m.tif").grid.transform == maps.PLACE


@pytest.mark.parametrize("flags", [(), ("--objects",)])
def test_five_discs_of_which_two_touch(run, tmp_path, flags):
    data = shared("cases/count_of_objects/data")
    run("learn", tmp_path / "model", "--data", data, "--encoder", "none", *flags)
    run("predict", tmp_path / "model", data / "new", "--out", tmp_path / "out", "--objects")
    assert [float(row["area"]) for row in table(tmp_path / "out/objects.csv")] == [
        pytest.approx(314, rel=0.1)
    ] * 5
