"""Shapes from a GIS, QuPath or ImageJ, and masks on other grids, give what the plain mask gives."""

import json

import numpy as np
import pyogrio
import pytest
import roifile
import shapely
import tifffile
from PIL import Image
from rasterio import Affine, warp

import segacil_ext as sx
from tests import maps
from tests.folders import CELL, digest, inspected, scene
from tests.labels.test_layouts import squares
from tests.maps import NAMES, PLACE, UTM, outlines, save, save_geojson

IMAGE, TRUTH = scene(0, NAMES)


@pytest.fixture
def root(tmp_path):
    return maps.write(tmp_path, [0])


@pytest.fixture
def clean(root):
    found = digest(root)
    (root / "masks/0.tif").unlink()
    return found


def mask_of(root, **settings):
    return np.squeeze(
        [s.stored()[1] for s in sx.open_folder(root, **settings).survey().dataset.samples]
    )


@pytest.mark.parametrize(
    ("crs", "stated"),
    [
        (UTM, "urn:ogc:def:crs:EPSG::32633"),
        (UTM, "http://www.opengis.net/def/crs/EPSG/0/32633"),
        (UTM, None),
        ("EPSG:3857", "EPSG:3857"),
        ("EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"),
        ("EPSG:4326", None),
    ],
)
def test_geojson_in_any_crs(root, clean, crs, stated):
    save_geojson(root / "masks/0.geojson", outlines(TRUTH, crs), stated)
    assert digest(root) == clean


@pytest.mark.parametrize("name", ["0.gpkg", "0.shp", "all scenes.gpkg"])
def test_a_geopackage_or_a_shapefile(root, clean, name):
    listed = outlines(TRUTH, "EPSG:4326", lambda label: {"id": label})
    geometries = shapely.to_wkb([shapely.geometry.shape(one["geometry"]) for one in listed])
    codes = np.array([one["properties"]["id"] for one in listed], float)
    pyogrio.raw.write(
        root / "masks" / name,
        geometries,
        [codes],
        ["Code"],
        crs="EPSG:4326",
        geometry_type="Polygon",
    )
    assert digest(root) == clean


@pytest.mark.parametrize(
    "attribute",
    [
        lambda n: {"Cover": NAMES[n].upper(), "name": "plot 7"},
        lambda n: {"id": 7, "class": str(n)},
        lambda n: {"objectType": "annotation", "classification": {"name": NAMES[n]}},
    ],
)
def test_the_class_is_in_whichever_attribute_fits_the_list(root, clean, attribute):
    in_pixels = "objectType" in attribute(1)
    listed = outlines(TRUTH, None if in_pixels else UTM, attribute)
    (root / "masks/0.geojson").write_text(json.dumps(listed), "utf-8-sig")
    assert digest(root) == clean


@pytest.mark.parametrize(
    ("listed", "crs", "message"),
    [
        (outlines(TRUTH, UTM, lambda n: {"plot": "a"}), UTM, "no attribute .* they have plot"),
        (outlines(TRUTH, UTM, lambda n: {"class": n + 5}), UTM, "class 6, which has no name"),
        (outlines(TRUTH), "EPSG:32601", "no shape of .* lies on its image"),
        (outlines(TRUTH), "nowhere", "0.geojson cannot be read"),
        ([{"geometry": {"type": "Polygon", "coordinates": 5}}], UTM, "0.geojson cannot be read"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(root, clean, listed, crs, message):
    save_geojson(root / "masks/0.geojson", listed, crs)
    with pytest.raises(ValueError, match=message):
        sx.open_folder(root)


def names_of(root):
    return sx.open_folder(root).class_names


@pytest.mark.parametrize("attribute", [lambda n: {"LC": NAMES[n]}, lambda n: {"id": 10 * n}])
def test_shapes_of_several_kinds_never_become_one_class_unasked(root, clean, attribute):
    save_geojson(root / "masks/0.geojson", outlines(TRUTH, UTM, attribute) * 2, UTM)
    (root / "classes.txt").write_text("thing")
    assert names_of(root) == ["background", "thing"]
    (root / "classes.txt").unlink()
    with pytest.raises(ValueError, match=r"attribute '(lc|id)' may hold classes"):
        sx.open_folder(root)


def test_numbers_and_measurements_of_shapes_are_no_kinds(root, clean):
    listed = outlines(TRUTH, UTM, lambda n: {})
    for n, one in enumerate(listed):
        one["properties"] = {"id": n, "name": f"roof {n}", "area": n + 0.5, "uuid": f"a{n}b"}
    save_geojson(root / "masks/0.geojson", listed, UTM)
    (root / "classes.txt").unlink()
    assert names_of(root) == ["background", "object"]


@pytest.mark.filterwarnings("ignore:the shapes' class")
def test_a_list_of_one_kind_does_not_take_the_others_for_it(root, clean):
    save_geojson(root / "masks/0.geojson", outlines(TRUTH, UTM, lambda n: {"LC": NAMES[n]}), UTM)
    (root / "classes.txt").write_text("\n".join(NAMES[:2]))
    assert np.array_equal(mask_of(root, outside="background"), TRUTH)


def test_what_lies_outside_is_unlabelled_if_the_shapes_are_samples(root, clean):
    few = np.zeros_like(TRUTH)
    few[:4, :4], few[9:12, 9:12] = 1, 2
    save_geojson(root / "masks/0.geojson", outlines(few), UTM)
    assert np.array_equal(mask_of(root), np.where(few, few, 255))
    assert np.array_equal(mask_of(root, outside="background"), few)
    coded = outlines(TRUTH, UTM, lambda n: {"class": NAMES[n], "code": 10 * n})
    save_geojson(root / "masks/0.geojson", coded, UTM)
    assert np.array_equal(mask_of(root, unlabelled=0), np.where(TRUTH, TRUTH, 255))
    (root / "classes.txt").unlink()
    assert np.array_equal(mask_of(root), np.where(TRUTH, TRUTH, 255))
    assert sx.open_folder(root).survey().dataset.classes.given_codes == {1: 10, 2: 20}


@pytest.mark.parametrize(
    ("region", "own"),
    [
        ({"classification": {"name": "Region*"}}, {"classification": {"name": "car"}}),
        ({}, {"objectType": "cell"}),
    ],
)
def test_qupaths_region_is_where_the_background_is_known(root, clean, region, own):
    (root / "classes.txt").unlink()
    wanted = np.full_like(TRUTH, 255)
    wanted[5:30, 5:40], wanted[10:15, 10:20] = 0, 1
    listed = [
        *outlines(np.uint8(wanted == 1), None, lambda _: {"objectType": "annotation"} | own),
        *outlines(np.uint8(wanted < 2), None, lambda _: {"objectType": "annotation"} | region),
    ]
    (root / "masks/0.geojson").write_text(json.dumps(listed))
    assert np.array_equal(mask_of(root), wanted)


def test_a_mask_on_another_grid_is_aligned(root):
    clean = digest(root)
    save(root / "masks/0.tif", TRUTH[::CELL, ::CELL], transform=PLACE @ Affine.scale(CELL))
    assert digest(root) == clean
    fine = np.pad(TRUTH, 4, "edge").repeat(4, 0).repeat(4, 1)
    own = PLACE @ Affine.translation(-4, -4) @ Affine.scale(0.25)
    values, place = warp.reproject(fine, src_transform=own, src_crs=UTM, dst_crs="EPSG:4326")
    save(root / "masks/0.tif", values[0], transform=place, crs="EPSG:4326")
    assert digest(root) == clean
    save(root / "masks/0.tif", TRUTH, transform=PLACE @ Affine.translation(10, 0))
    assert np.array_equal(
        mask_of(root), np.pad(TRUTH, [(0, 0), (10, 0)], constant_values=255)[:, :64]
    )
    save(root / "masks/0.tif", TRUTH, transform=PLACE @ Affine.translation(99, 0))
    assert "does not meet" in inspected(root)[1].problems[0]


def box(x, y, side, kind=roifile.ROI_TYPE.RECT, **others):
    return roifile.ImagejRoi(roitype=kind, left=x, top=y, right=x + side, bottom=y + side, **others)


@pytest.mark.parametrize("name", ["masks/0.zip", "masks/0_RoiSet.zip", "images/0_rois.zip"])
def test_imagejs_rois_go_by_their_names(root, clean, name):
    rois = [box(x, y, CELL, name=f"{NAMES[label]}-{x}{y}") for label, x, y in squares(TRUTH)]
    roifile.roiwrite(root / name, rois)
    (root / "classes.txt").rename(root / "images/classes.txt") if "images" in name else None
    assert digest(root / "images" if "images" in name else root) == clean


def test_rois_lie_on_their_own_slices_with_the_smaller_on_top(root, clean):
    tifffile.imwrite(
        root / "images/0.tif", np.stack([IMAGE[..., 0]] * 5), imagej=True, metadata={"axes": "ZYX"}
    )
    rois = [
        box(20, 20, 4, name="tree", position=2),
        box(2, 2, 40, roifile.ROI_TYPE.OVAL, name="car", position=2),
        box(0, 0, 5, name="car-1", position=4),
    ]
    roifile.roiwrite(root / "masks/0.zip", rois)
    second, fourth = mask_of(root)
    assert [s.index for s in sx.open_folder(root).survey().dataset.samples] == [1, 3]
    assert ((second == 2).sum(), fourth.sum()) == (16, 25)
    assert (second > 0).sum() == pytest.approx(np.pi * 400, rel=0.01)


@pytest.mark.parametrize(
    "name", ["0-{}-0.png", "{}/0.png", "0_{}.png", "0-annotation-3-by-a@b.c-tag-{}-0.png"]
)
def test_a_file_for_each_class(root, clean, name):
    for label in (1, 2):
        (path := root / "masks" / name.format(NAMES[label])).parent.mkdir(exist_ok=True)
        Image.fromarray(np.uint8(label == TRUTH) * 200 + np.uint8(IMAGE[..., 0] % 50)).save(path)
    assert digest(root) == clean


@pytest.mark.parametrize("first", [0, 1])
def test_a_channel_for_each_class(root, clean, first):
    channels = np.uint8([np.equal(TRUTH, label) for label in range(first, 3)]) * 255
    tifffile.imwrite(root / "masks/0.tif", channels, imagej=True, metadata={"axes": "CYX"})
    assert digest(root) == clean


@pytest.mark.parametrize(
    ("image", "mask"), [("a.png", "a_masks.png"), ("a_img.png", "a_cp_masks.png")]
)
def test_cellposes_folder_needs_no_list_and_no_flag(tmp_path, image, mask):
    (folder := tmp_path / "train").mkdir()
    Image.fromarray(IMAGE).save(folder / image)
    Image.fromarray(IMAGE).save(folder / "a_flows.tif")
    Image.fromarray(TRUTH * np.uint16(300)).save(folder / mask)
    assert np.array_equal(mask_of(tmp_path), TRUTH > 0)


def test_label_studios_yolo_has_small_objects_on_top(root, clean):
    (root / "masks").rename(root / "labels")
    (root / "classes.txt").write_text("car\ntree\n")
    (root / "labels/0.txt").write_text("1 .25 .25 .5 .25 .5 .5 .25 .5\n0 0 0 1 0 1 1 0 1")
    assert inspected(root)[0].totals()["pixels"] == {"car": 48 * 64 - 192, "tree": 192}
