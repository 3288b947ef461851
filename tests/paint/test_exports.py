"""An export says what the page says."""

import json

import numpy as np
import tifffile
from PIL import Image
from playwright.sync_api import expect

from tests import discs
from tests.maps import table
from tests.paint.conftest import stripes
from tests.paint.desk import edit, exported, opened, settled, stroke
from tests.paint.scene import BELOW, FILTERS, RED, export


def test_the_masks_have_the_ids_of_the_list_after_a_deletion(painter, images):
    tifffile.imwrite(images / "s.tif", np.stack([stripes("tree")] * 2), photometric="rgb")
    painter.edit_class("car")
    painter.page.click("#class-delete")
    export(painter.settle())
    out = images / "painted/export-1"
    for listed in (out / "classes.txt", images / "painted/classes.txt"):
        assert listed.read_text() == "0 background\n2 tree\n"
    mask = Image.open(out / "masks/a.png")
    assert np.array(mask)[52, [16, 80]].tolist() == [0, 2]
    assert list(mask.convert("RGB").getpixel((80, 52))) == painter.colour("labels", (80, 20))[:3]
    assert (tifffile.imread(out / "masks/s.tif") == 2).all()


def test_each_image_that_is_in_the_folder_now_is_counted_once(painter, images):
    (images / "a.png").rename(images / "first.png")
    Image.fromarray(stripes("car")).save(images / "new.png")
    export(painter)
    rows = table(images / "painted/export-1/masks/areas.csv")
    assert [row["image"] for row in rows[::3]] == ["b.png", "c.png", "first.png", "new.png"]
    expect(painter.page.locator("#gallery .labelled")).to_have_text(["first.png"])
    expect(painter.page.locator("#image-name")).to_contain_text("first.png")


def test_strokes_follow_a_stack_that_is_renamed_between_two_runs(tmp_path):
    slices = np.stack([stripes("background", "car", seed=seed) for seed in range(2)])
    tifffile.imwrite(tmp_path / "s.tif", slices, photometric="rgb")
    with opened(tmp_path) as workspace:
        stroke(workspace, 0, 10, image=1)
    (tmp_path / "s.tif").rename(tmp_path / "t.tif")
    with opened(tmp_path) as workspace:
        names = {item.id: item.name for item in workspace.catalogue.items}
        assert list(names.values()) == ["t.tif[1]", "t.tif[2]"]
        assert [names[number] for number in settled(workspace, 1)["labelled"]] == ["t.tif[2]"]


def test_an_image_that_has_gone_teaches_but_is_not_counted(images):
    with opened(images) as workspace:
        edit(workspace, "add", name="car")
        stroke(workspace, 0, 10)
        stroke(workspace, 1, 45)
        (images / "a.png").unlink()
        exported(workspace, ["a.png is no longer in the folder, so it has no mask"], masks=True)
    assert {row["image"] for row in table(images / "painted/export-1/masks/areas.csv")} == {
        "b.png",
        "c.png",
    }


def test_one_class_gives_no_prediction_and_no_export(images, serve, visit):
    painter = visit(serve(images, *FILTERS)).settle()
    painter.add_class("car")
    painter.paint("car", *RED)
    assert painter.shown("prediction", BELOW[1]) is None
    painter.page.click("#open-export")
    painter.page.click("#export-start")
    expect(status := painter.page.locator("#export-status")).to_contain_text("paint two classes")
    assert not list((images / "painted").glob("*export*"))
    painter.press("Escape")
    painter.paint("background", BELOW[0])
    expect(status).to_be_empty()


def test_a_double_click_exports_once_and_the_status_keeps_up(painter, images):
    page = painter.page
    page.click("#open-export")
    page.dblclick("#export-start", delay=60)
    expect(status := page.locator("#export-status")).to_contain_text("Exported to")
    assert [path.name for path in (images / "painted").glob("*export*")] == ["export-1"]
    painter.press("Escape")
    painter.paint("background", BELOW[0])
    expect(status).to_contain_text("The labels have changed since")


def test_the_page_and_the_export_count_and_outline_the_same_objects(tmp_path, serve, visit):
    folder = discs.write(tmp_path / "discs", [0])
    mask = np.array(Image.open(folder / "masks/0.png")) > 0
    Image.fromarray(mask.astype(np.uint8)).save(folder / "masks/0.png")
    painter = visit(serve(folder, *FILTERS)).settle()
    painter.press("c")
    expect(painter.page.locator("#counted")).to_have_text("In this image")
    count = int(painter.settle().page.text_content("#counts").split()[1])
    assert count >= 3
    across = {painter.colour("prediction", (x + 0.5, 24))[3] for x in range(50)}
    assert len(across) == 3  # outside, on an outline, and inside

    painter.page.click("#open-export")
    for name in ("objects", "polygons"):
        painter.page.check(f"#export-{name}")
    painter.press("Escape")
    export(painter)
    out = folder / "painted/export-1/masks"
    assert int(table(out / "areas.csv")[1]["count"]) == count
    assert len(json.loads((out / "polygons/images/0.geojson").read_text())["features"]) == count
    assert (out / "overlays/images/0.jpg").exists()
