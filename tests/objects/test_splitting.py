"""A mask's objects are the same in any windows, and are measured as scikit-image measures them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import CRS, Affine
from scipy.ndimage import gaussian_filter
from skimage.measure import label, regionprops

from segacil_ext.objects import finding, measuring, splitting
from segacil_ext.objects.finding import Counting, find
from segacil_ext.objects.matching import Matches
from segacil_ext.objects.splitting import Objects, split
from segacil_ext.raster import plane
from segacil_ext.raster.grid import Grid, Scale
from segacil_ext.raster.plane import Plane

HOW = Counting([False, True, True], [0, 5, 9])


def field(seed, spread=3):
    values = gaussian_filter(np.random.RandomState(seed).randn(60, 70), spread)
    return values / values.std()


def in_blocks(patch, block):
    for module in (splitting, finding, measuring):
        patch.setattr(module, "BLOCK", block)
    patch.setattr(plane, "HELD_PIXELS", 1)
    patch.setattr(plane, "_BAND_PIXELS", 1)


def measured(mask, heights=None, how=HOW, grid=None, valid=None):
    sure = Plane.of(np.full(mask.shape, 204, np.uint8))
    found = find(Plane.of(mask), sure, None if heights is None else Plane.of(heights), how)
    values = Plane.of(np.dstack(np.indices(mask.shape)))
    scene = measuring.Scene(values, valid, sure, grid or Grid(mask.shape))
    return found.numbers.whole(), measuring.table(found, scene, ["", "a", "b"])


blocks = st.tuples(st.integers(7, 60), st.integers(7, 70))


@settings(max_examples=15)
@given(st.integers(0, 999), blocks)
def test_with_no_relief_they_are_the_connected_regions(seed, block):
    kinds = np.digitize(field(seed, 1), [0, 1])
    with pytest.MonkeyPatch.context() as patch:
        in_blocks(patch, block)
        numbers, own = split(Plane.of(kinds))
    assert np.array_equal(numbers.whole(), label(kinds))
    assert np.array_equal(own[numbers.whole()], kinds)


@settings(max_examples=15)
@given(st.integers(0, 999), blocks, st.sampled_from([None, 1, 8]))
def test_many_windows_give_the_objects_of_one_pass(seed, block, step):
    """Coarse steps make many level places, where ties must fall alike."""
    mask = np.digitize(field(seed), [-0.5, 1.2]).astype(np.uint8)
    heights = step and ((60 + 25 * field(seed + 1, 2)).clip(0, 255) // step * step).astype(np.uint8)
    numbers, rows = measured(mask, heights)
    with pytest.MonkeyPatch.context() as patch:
        in_blocks(patch, block)
        windowed = measured(mask, heights)
    assert np.array_equal(windowed[0], numbers)
    assert windowed[1] == [pytest.approx(row) for row in rows]
    assert not numbers[mask == 0].any()


def disc(y, x, radius):
    down, across = np.indices((60, 70))
    return np.hypot(down - y, across - x) < radius


@pytest.mark.parametrize(
    ("mask", "count"),
    [
        (disc(30, 20, 12) | disc(30, 39, 12), 2),
        (disc(20, 20, 16) | disc(35, 35, 8), 2),
        (disc(30, 30, 12) | disc(30, 34, 12), 1),
        (np.pad(np.ones((9, 50), bool), 5), 1),
        (np.ones((9, 9), bool), 1),
        (disc(30, 30, 1), 0),
    ],
)
def test_a_shape_is_cut_only_at_a_neck(mask, count):
    numbers, rows = measured(mask.astype(np.uint8))
    assert len(rows) == numbers.max() == count
    assert not count or np.array_equal(numbers > 0, mask)


@pytest.mark.parametrize("is_learned", [False, True])
@pytest.mark.parametrize(("area", "count"), [(0, 3), (300, 2), (600, 1), (900, 0)])
def test_objects_below_the_least_area_are_left_out_and_never_joined(is_learned, area, count):
    circles = (30, 10, 8), (30, 26, 11), (30, 50, 16)
    mask = np.any([disc(*own) for own in circles], 0).astype(np.uint8)
    cores = np.any([disc(y, x, radius - 4) for y, x, radius in circles], 0)
    heights = (20 + 100 * gaussian_filter(cores * 1.0, 1)).astype(np.uint8) if is_learned else None
    every = measured(mask, heights)[1]
    rows = measured(mask, heights, HOW.above(area, Grid(mask.shape)))[1]
    assert len(rows) == count
    assert [row["pixels"] for row in rows] == [r["pixels"] for r in every if r["pixels"] >= area]


def test_there_may_be_more_than_16_bits_of_them():
    dots = np.zeros((520, 520), np.uint8)
    dots[::2, ::2] = 1
    assert split(Plane.of(dots)).numbers.whole()[-2, -2] == 260**2 > 2**16


@pytest.mark.parametrize(("down", "across"), [(1, 1), (0.5, 0.5), (2, 0.5)])
def test_measurements_are_in_the_files_units(down, across):
    y, x = np.indices((90, 200))
    mask = np.hypot((y - 40) * down / 40, (x - 99) * across / 25) < min(1, down)
    _, (row,) = measured(mask.astype(np.uint8), grid=Grid(mask.shape, Scale(down, across, "um")))
    (own,) = regionprops(mask.view(np.uint8), spacing=(down, across))
    a, b = own.axis_major_length / 2, own.axis_minor_length / 2
    wanted = {
        "area": own.area,
        "major_axis": 2 * a,
        "minor_axis": 2 * b,
        "orientation": own.orientation,
    }
    wanted |= {"diameter": own.equivalent_diameter_area, "x": 99.5 * across, "y": 40.5 * down}
    wanted |= {"mean_1": 40, "mean_2": 99, "confidence": 0.8, "unit": "um2", "cut": False}
    assert {key: row[key] for key in wanted} == pytest.approx(wanted)
    assert row["perimeter"] == pytest.approx(
        np.pi * (3 * (a + b) - np.sqrt((3 * a + b) * (a + 3 * b))), rel=0.12
    )


def test_on_a_map_an_object_has_its_coordinates_and_is_cut_by_the_border_or_by_no_data():
    mask = (disc(0, 10, 6) | disc(30, 30, 6) | disc(45, 55, 6)).astype(np.uint8)
    valid = np.indices(mask.shape)[1] < 60
    grid = Grid(mask.shape, None, Affine(2, 0, 500_000, 0, -2, 4e6), CRS.from_epsg(32633))
    _, rows = measured(np.where(valid, mask, 255), grid=grid, valid=Plane.of(valid))
    assert [row["cut"] for row in rows] == [True, False, True]
    assert [rows[1][key] for key in ("x", "y", "area", "unit")] == [
        500_061,
        3_999_939,
        4 * rows[1]["pixels"],
        "m2",
    ]


def test_scores_count_pairs_of_one_class_that_overlap_by_half():
    true = np.array([[1, 1, 0, 2, 2, 2, 2, 0, 3, 3, 0, 0, 0, 0]])
    found = np.array([[1, 1, 0, 2, 2, 3, 3, 0, 4, 4, 0, 5, 5, 5]])  # the last is mostly unlabelled
    matches = Matches()
    sides = (
        Objects(Plane.of(true), np.array([0, 2, 2, 2])),
        Objects(Plane.of(found), np.array([0, 2, 2, 2, 3, 2])),
    )
    matches.add(*sides, Plane.of(np.arange(14)[None] < 12))
    report = matches.report(["background", "a", "b"])
    assert report.pop("classes")["b"]["precision"] == 0
    wanted = {"true": 3, "found": 4, "precision": 0.5, "recall": 2 / 3, "f1": 4 / 7}
    assert report == pytest.approx(wanted | {"count_error": 1 / 3, "median_size_error": 0})
