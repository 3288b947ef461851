"""What is too large to hold is read and written in windows, and gives what holding it gives."""

import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import segacil_ext as sx
from segacil_ext.labels.runs import runs_of, spread
from segacil_ext.raster import filling, packed, plane, raster
from segacil_ext.raster.windows import blocks
from tests import folders, maps
from tests.maps import NAMES, QUICK, save
from tests.support import head_of, same, sums

SIZE = 144, 192


@pytest.fixture
def in_windows(monkeypatch):
    def begin():
        monkeypatch.setattr(plane, "HELD_PIXELS", 1000)
        monkeypatch.setattr(plane, "_BAND_PIXELS", 3000)
        monkeypatch.setattr(plane, "MAX_PIXELS", 5000)  # so nothing can take it whole

    monkeypatch.setattr("segacil_ext.features.tiled._PART_PIXELS", 50)
    monkeypatch.setattr("segacil_ext.outputs.masks.MAX_PIXELS", 5000)
    monkeypatch.setattr(filling, "_BLOCK", 64)
    monkeypatch.setattr(filling, "_REACH", 16)
    monkeypatch.setattr(packed, "_IN_MEMORY", 100)
    return begin


def large(seed=0):
    return (part.repeat(3, 0).repeat(3, 1) for part in folders.scene(seed, NAMES))


@given(st.integers(1, 40), st.integers(1, 40), st.data())
def test_any_window_of_a_plane_that_is_packed_kept_or_in_runs(down, across, data):
    values, pieces = np.arange(900, dtype=np.int16).reshape(30, 30) // 7, packed.Packed((30, 30))
    for window in reversed(list(blocks((30, 30), (down, across)))):
        pieces.write(window, values[window])
    ends = st.lists(st.integers(0, 30), min_size=2, max_size=2, unique=True).map(sorted)
    window = slice(*data.draw(ends)), slice(*data.draw(ends))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plane, "HELD_PIXELS", 1)
        for one in (
            pieces.plane(),
            pieces.plane().kept((across, down)),
            spread(*runs_of(values), (30, 30)),
        ):
            assert np.array_equal(one.read(window), values[window])


@pytest.mark.parametrize("layout", [{"tiled": True, "blockxsize": 32, "blockysize": 16}, {}])
@pytest.mark.parametrize("labels", ["mask", "polygons"])
def test_a_map_in_windows_gives_the_same_model_map_and_scores(
    segacil, tmp_path, in_windows, layout, labels
):
    (image, truth), data = large(), tmp_path / "data"
    valid = np.add(*np.indices(SIZE)) < 170
    save(
        data / "images/a.tif", image * valid[..., None].astype(np.uint16) * 257, nodata=0, **layout
    )
    if labels == "mask":
        save(data / "masks/a.tif", truth, **layout)
    else:
        maps.save_geojson(data / "masks/a.geojson", maps.outlines(truth), maps.UTM)
    (data / "classes.txt").write_text("\n".join(NAMES))

    def run(name):
        model, out = tmp_path / f"{name}.model", tmp_path / name
        for arguments in (
            ("learn", model, "--data", data, *QUICK),
            ("predict", model, data / "images", "--out", out, "--polygons", "--confidence"),
            ("evaluate", model, "--data", data, "--json"),
        ):
            result = segacil(*arguments)
            assert not result.returncode, result.stderr
        polygons = json.loads((out / "polygons/a.geojson").read_text())["features"]
        files = [maps.load(out / name).tolist() for name in ("a.tif", "confidence/a.tif")]
        return files, (out / "areas.csv").read_text(), sorted(map(str, polygons)), result.stdout

    held = run("held")
    in_windows()
    assert run("windowed") == held
    assert same(sums(head_of(tmp_path / "windowed.model")), sums(head_of(tmp_path / "held.model")))
    assert np.array_equal(np.equal(held[0][0], 255), ~valid)
    assert "1 unchanged" in segacil("learn", tmp_path / "held.model", "--data", data).stdout
    assert not segacil("forget", tmp_path / "held.model", data / "images").returncode


def test_a_window_with_no_data_is_not_scored(tmp_path, in_windows, monkeypatch):
    model, scored = sx.Segmenter(None), []
    model.learn(maps.write(tmp_path))
    image, truth = large()
    image[:, 48:] = 0
    in_windows()
    scores = sx.features.view.View.scores
    monkeypatch.setattr(
        sx.features.view.View, "scores", lambda *given: scored.append(1) or scores(*given)
    )
    mask = model.predict(save(tmp_path / "a.tif", image, nodata=0)).numpy()
    assert (len(scored), (mask[:, 48:] == 255).all()) == (3, True)
    assert (mask == truth)[:, :48].mean() > 0.95


@pytest.mark.parametrize(
    "flags", [QUICK, (*QUICK, "--scale", 0.5), ("--features", "cells", "--width", 128)]
)
def test_a_large_slice_of_a_stack_at_any_scale(
    segacil, hub, tmp_path, in_windows, monkeypatch, flags
):
    images, masks = (np.stack(part) for part in zip(large(0), large(1), strict=True))
    for name, values in {"images": images, "masks": masks}.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        about = {"axes": "ZYXS"[: values.ndim], "PhysicalSizeX": 2}
        tifffile.imwrite(
            tmp_path / "data" / name / "s.tif", values, tile=(32, 32), ome=True, metadata=about
        )
    (tmp_path / "data/classes.txt").write_text("\n".join(NAMES))
    in_windows()
    monkeypatch.setattr(raster, "MAX_PIXELS", 5000)
    monkeypatch.setattr(plane, "MAX_PIXELS", 10**6)
    monkeypatch.setattr("segacil_ext.features.whole._WINDOW", (50, 70))
    assert not segacil("learn", tmp_path / "model", "--data", tmp_path / "data", *flags).returncode
    assert not segacil(
        "predict", tmp_path / "model", tmp_path / "data/images", "--out", tmp_path / "out"
    ).returncode
    assert (tifffile.imread(tmp_path / "out/s.tif") == masks).mean() > 0.9
    assert sx.raster.images.read_header(tmp_path / "out/s.tif").grid.stated == (2, 2, "um")
