"""A result opens in a GIS or in Fiji: in place, with the user's codes, and in their units."""

import json
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import tifffile
from PIL import Image
from rasterio import Affine, features, warp
from rasterio.control import GroundControlPoint

import segacil_ext as sx
from tests import folders, maps
from tests.maps import NAMES, PLACE, QUICK, UTM, load, save, table


@pytest.fixture
def predict(segacil, tmp_path):
    """With a model of `data`, or else of plain maps."""

    def run(images, *flags, data=None):
        if not (model := tmp_path / "model").exists():
            data = data or maps.write(tmp_path / "plain")
            assert not segacil("learn", model, "--data", data, *QUICK).returncode
        result = segacil("predict", model, images, "--out", tmp_path / "out", *flags)
        assert (result.returncode, result.stderr) == (0, "")
        return tmp_path / "out"

    return run


@pytest.mark.parametrize("codes", [(0, 1, 2), (0, 41, 11), (7, 311, 523)])
def test_a_map_has_its_place_and_the_users_codes_with_names_and_colours(predict, tmp_path, codes):
    data = maps.write(tmp_path / "data", codes=codes)
    out = predict(data / "images", "--confidence", data=data)
    with rasterio.open(out / "0.tif") as file, rasterio.open(out / "confidence/0.tif") as sure:
        assert (file.crs, file.transform) == (sure.crs, sure.transform) == (UTM, PLACE)
        assert (file.read(1) == load(data / "masks/0.tif")).mean() > 0.95
        assert (file.profile["tiled"], file.profile["compress"]) == (True, "deflate")
        assert len({file.colormap(1)[code] for code in codes}) == 3
        assert file.nodata not in codes
    categories = ElementTree.parse(out / "0.tif.aux.xml").findall(".//Category")
    assert [categories[code].text for code in codes] == NAMES


def test_a_later_class_keeps_its_code_if_that_is_free(tmp_path):
    model = sx.Segmenter(None, sx.AnalyticHead(79, 16), features="pixels")
    model.learn(maps.write(tmp_path / "a", codes=(0, 10, 20)))
    later = maps.write(tmp_path / "b", [5], codes=(0, 10, 30))
    (later / "classes.txt").write_text("10 sign\n30 scooter")
    model.learn(later)
    model.rename("car", "tree", join=True)
    model.save(tmp_path / "model")
    loaded = sx.Segmenter.load(tmp_path / "model")
    expected = {"background": 0, "tree": 20, "sign": 3, "scooter": 30}
    assert dict(zip(loaded.class_names, loaded.codes, strict=True)) == expected


def test_any_text_survives_and_a_gis_may_add_its_statistics(segacil, predict, tmp_path):
    image = save(tmp_path / "é 猫 #1?.tif", folders.scene(0, NAMES)[0])
    with rasterio.open(image, "r+") as file:
        file.crs = rasterio.CRS.from_wkt(
            file.crs.to_wkt().replace("UTM zone", "Réseau").rpartition(",AUTH")[0] + "]"
        )
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION="forêt")
    predict(image)
    segacil("rename", tmp_path / "model", "tree", "forêt <&>")
    with (tmp_path / "out" / f"{image.name}.aux.xml").open("a") as file:
        file.write("\n")
    out = predict(image)
    assert (
        ElementTree.parse(out / f"{image.name}.aux.xml").findall(".//Category")[2].text
        == "forêt <&>"
    )
    assert (out / "areas.csv").read_bytes().startswith(b"\xef\xbb\xbfimage")


def test_ground_control_points_carry_over(predict, tmp_path):
    points = [GroundControlPoint(y, x, *(PLACE @ (x, y))) for y, x in ((0, 0), (0, 64), (48, 0))]
    image = save(tmp_path / "a.tif", folders.scene(0, NAMES)[0], transform=None, gcps=points)
    with rasterio.open(predict(image) / "a.tif") as file:
        assert ([(p.x, p.y) for p in file.gcps[0]], file.gcps[1]) == (
            [(p.x, p.y) for p in points],
            UTM,
        )


@pytest.mark.parametrize(
    ("crs", "transform", "pixel"),
    [
        (UTM, Affine(2, 0, 500_000, 0, -3, 4e6), 6),
        (UTM, PLACE @ Affine.rotation(30), 4),
        ("EPSG:2263", Affine(10, 0, 1e6, 0, -10, 2e5), 3.048006**2),  # in feet
        # At 60° north, a degree is 111,412 m down and 55,800 m across.
        ("EPSG:4326", Affine(1e-3, 0, 10, 0, -1e-3, 60.024), 111.412 * 55.8),
        ("EPSG:3857", Affine(10, 0, 1e6, 0, -10, 8_399_978), 25.084),
    ],
)
def test_an_area_is_in_square_metres_on_the_ground(predict, tmp_path, crs, transform, pixel):
    image = save(tmp_path / "a.tif", folders.scene(0, NAMES)[0], crs=crs, transform=transform)
    rows = table(predict(image) / "areas.csv")
    assert {row["unit"] for row in rows} == {"m2"}
    assert sum(float(row["area"]) for row in rows) == pytest.approx(48 * 64 * pixel, rel=1e-4)
    for row in table(predict(image, "--pixel-size", "0.5x2 µm") / "areas.csv"):
        assert (float(row["area"]), row["unit"]) == (int(row["pixels"]), "um2")


def test_the_polygons_of_a_map_of_many_degrees_add_up_to_their_classes_areas(predict, tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(1, 0, 0, 0, -1.5, 80)}
    out = predict(save(tmp_path / "a.tif", folders.scene(0, NAMES)[0], **place), "--polygons")
    found = [
        one["properties"]
        for one in json.loads((out / "polygons/a.geojson").read_text())["features"]
    ]
    for row in table(out / "areas.csv")[1:]:
        own = sum(one["area"] for one in found if one["class"] == row["class"])
        assert own == pytest.approx(float(row["area"]), rel=1e-9)
        assert own


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        (
            "TZ",
            {"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron", "spacing": 3}},
        ),
        *(
            (
                axes,
                {
                    "ome": True,
                    "metadata": {
                        "PhysicalSizeX": 0.25,
                        "PhysicalSizeY": 500,
                        "PhysicalSizeYUnit": "nm",
                        "PhysicalSizeZ": 3,
                    },
                },
            )
            for axes in ("TZ", "ZT")
        ),
    ],
)
def test_a_stack_keeps_its_axes_and_its_voxels(predict, tmp_path, axes, options):
    images = np.reshape([folders.scene(seed, NAMES)[0] for seed in range(6)], (2, 3, 48, 64, 3))
    options["metadata"]["axes"] = f"{axes}YXS"
    tifffile.imwrite(tmp_path / "s.tif", images, **options)
    out = predict(tmp_path / "s.tif", "--polygons")
    made, given = map(sx.raster.images.read_header, (out / "s.tif", tmp_path / "s.tif"))
    assert (list(made.axes.items()), made.steps) == (list(zip(axes, (2, 3), strict=True)), {"Z": 3})
    assert made.grid.stated == given.grid.stated == (pytest.approx(0.5), 0.25, "um")
    assert (tifffile.imread(out / "s.tif")[1, 0] == folders.scene(3, NAMES)[1]).mean() > 0.95
    assert {float(r["area"]) / int(r["pixels"]) for r in table(out / "areas.csv")} == {0.125}
    last = json.loads((out / "polygons/s.geojson").read_text())["features"][-1]["geometry"]["plane"]
    assert [last[axis.lower()] for axis in axes] == [1, 2]


def with_a_hole():
    truth = np.zeros((48, 64), np.uint8)
    truth[4:44, 4:44], truth[16:32, 16:32], truth[8:40, 50:60] = 1, 0, 2
    return np.array(list(folders.LOOKS.values()), np.uint8)[truth]


def test_a_maps_polygons_lie_on_its_mask(predict, tmp_path):
    out = predict(save(tmp_path / "a.tif", with_a_hole()), "--polygons")
    about, _, geometries, columns = pyogrio.raw.read(out / "polygons/a.geojson")
    own, polygons = dict(zip(about["fields"], columns, strict=True)), shapely.from_wkb(geometries)
    placed = [warp.transform_geom(about["crs"], UTM, one.__geo_interface__) for one in polygons]
    drawn = features.rasterize(zip(placed, own["code"], strict=True), (48, 64), transform=PLACE)
    assert np.array_equal(drawn, load(out / "a.tif"))
    assert [NAMES[code] for code in own["code"]] == list(own["class"])
    assert own["area"].sum() == 4 * np.count_nonzero(drawn)
    assert all(one.is_valid and one.exterior.is_ccw for one in polygons)
    assert any(one.interiors for one in polygons)


def test_an_images_polygons_are_qupaths_and_can_be_learned_again(predict, tmp_path):
    (images := tmp_path / "again/images").mkdir(parents=True)
    Image.fromarray(with_a_hole()).save(images / "a.png")
    out = predict(images, "--polygons")
    (out / "polygons").rename(images.with_name("masks"))
    first = json.loads(images.with_name("masks").joinpath("a.geojson").read_text())["features"][0]
    assert first["properties"]["objectType"] == "annotation"
    assert first["properties"]["classification"]["name"] in NAMES
    (sample,) = sx.open_folder(images.parent).survey().dataset.samples
    assert np.array_equal(sample.stored()[1], Image.open(out / "a.png"))


def test_a_model_remembers_how_its_masks_were_read(segacil, street, tmp_path):
    def score(data, *flags):
        result = segacil("evaluate", tmp_path / "model", "--data", data, "--json", *flags)
        return json.loads(result.stdout)["confusion"]

    full = folders.write(tmp_path / "full", NAMES[1:], [8], NAMES)
    folders.rewrite(
        street / "masks", lambda mask: (mask + 1) * (np.arange(64) % 4 == 0).astype(np.uint8)
    )
    learn = "learn", tmp_path / "model", "--data", street, *QUICK
    assert not segacil(*learn, "--unlabelled", 0).returncode
    assert score(street) == score(street, "--unlabelled", 0)
    assert "4 unchanged" in segacil(*learn).stdout
    assert np.sum(score(full)["pixels"]) == 48 * 64  # its 0 is the background
