"""The real page, in Chromium, against the real command."""

import csv
import io
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import segacil_ext as sx
from tests import folders
from tests.paint.conftest import mask_of, run_commands, stripes
from tests.paint.scene import (
    BELOW,
    FILTERS,
    GREEN,
    GREY,
    RED,
    export,
    predicted,
    with_three_classes,
)
from tests.support import head_of, same, sums


def test_the_page_leads_from_an_empty_folder_to_a_prediction(tmp_path, serve, visit):
    painter = visit(serve(tmp_path, *FILTERS))
    page, guide = painter.page, painter.page.locator("#guide")
    expect(page.locator("#empty")).to_contain_text(str(tmp_path))
    Image.fromarray(stripes("background", "car", "tree")).save(tmp_path / "a.png")
    painter.settle()
    expect(page.locator("#empty")).to_be_hidden()
    expect(guide).to_contain_text("Add a class")
    painter.add_class("car")
    expect(guide).to_contain_text("Paint a stroke on “car”")
    painter.paint("car", *RED)
    expect(guide).to_contain_text("Choose “background”")
    painter.paint("background", *GREY)
    expect(guide).to_be_hidden()
    assert predicted(painter)[:2] == ["background", "car"]
    painter.add_class("tree")
    painter.paint("tree", *GREEN)
    assert predicted(painter) == ["background", "car", "tree"]


def test_each_tool_draws_and_is_undone(painter, images):
    strokes = mask_of(images, "a")
    assert np.bincount(strokes[20])[:3].tolist() == [9, 9, 9]

    painter.press("2", "[", "[", "[", "[", "[", "[")
    painter.drag((40.5, 40.5))
    painter.settle()
    assert np.argwhere(mask_of(images, "a") != strokes).tolist() == [[40, 40]]
    painter.press("Control+z")
    painter.settle()
    assert np.array_equal(mask_of(images, "a"), strokes)

    painter.press("e")
    painter.size(30)
    painter.drag(*GREEN)
    painter.settle()
    assert painter.shown("labels", (80, 20)) is None
    assert "tree" not in predicted(painter)
    painter.page.click("#undo")
    assert predicted(painter.settle()) == ["background", "car", "tree"]
    painter.press("Control+Shift+z")
    assert "tree" not in predicted(painter.settle())

    painter.press("3", "p")
    for corner in ((70.5, 36.5), (90.5, 36.5), (90.5, 44.5), (70.5, 44.5)):
        painter.drag(corner)
    painter.press("Enter")
    assert predicted(painter.settle())[2] == "tree"
    assert (mask_of(images, "a")[36:45, 70:91] == 2).all()
    assert (mask_of(images, "a") == 2).sum() == 9 * 21

    painter.press("a")
    painter.drag(BELOW[1])
    painter.settle()
    accepted = mask_of(images, "a")
    assert (accepted[:, 36:60] == 1).all()
    assert (accepted[40:, :28] == 255).all()
    painter.press("?")
    expect(painter.page.locator("#keys")).to_contain_text("Undo")


def test_classes_are_renamed_recoloured_joined_and_deleted(painter, images):
    page, name = painter.page, "<img src=x onerror=alert(1)> & co"
    painter.edit_class("car")
    page.fill("#class-name", name)
    page.fill("#class-colour", "#123456")
    page.press("#class-name", "Enter")
    assert painter.settle().classes() == ["background", name, "tree"]
    assert painter.colour("prediction", BELOW[1]) == [0x12, 0x34, 0x56, 255]
    assert not page.locator("#classes img").count()

    painter.edit_class(name)
    page.select_option("#class-target", label="tree")
    page.click("#class-save")
    assert predicted(painter.settle()) == ["background", "tree", "tree"]
    assert folders.inspected(images / "painted")[0].totals()["pixels"].keys() == {
        "background",
        "tree",
    }
    painter.press("Control+z")
    assert predicted(painter.settle()) == ["background", name, "tree"]

    painter.edit_class("tree")
    page.click("#class-delete")
    assert painter.settle().classes() == ["background", name]
    assert painter.shown("labels", (80, 20)) is None
    painter.add_class("Background")
    expect(page.locator("#add-fault")).to_contain_text("There is a class 'background' already")


def test_the_prediction_fades_hides_and_shows_its_outlines_and_its_doubt(painter):
    page = painter.page

    def on_screen(point):
        x, y = painter.settle().place(point)
        shot = page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
        return np.array(Image.open(io.BytesIO(shot)).convert("RGB"))[0, 0].astype(int)

    point = (16.5, 52.5)
    own, tint = (painter.colour(canvas, point)[:3] for canvas in ("picture", "prediction"))
    page.fill("#opacity", "100")
    assert on_screen(point).tolist() == tint
    page.fill("#opacity", "50")
    assert np.allclose(on_screen(point), np.mean([own, tint], 0), atol=2)
    painter.press("h")
    assert on_screen(point).tolist() == own
    page.fill("#black", "60")
    page.fill("#white", "160")
    assert np.allclose(on_screen(point), (np.array(own) - 60) * 2.55, atol=4)

    painter.press("o")
    painter.settle()
    drawn = [x for x in range(96) if painter.colour("prediction", (x + 0.5, 52))[3]]
    assert len(drawn) == 4
    assert all(abs(x - edge) < 5 for x, edge in zip(drawn, (32, 32, 64, 64), strict=True))

    painter.press("u")
    assert painter.settle().colour("prediction", (48, 20))[3] == 0
    painter.press("n")
    expect(page.locator("#image-name")).to_contain_text("c.png")
    assert painter.settle().colour("prediction", (48, 20))[3] > 100
    painter.press("u", "ArrowLeft")
    assert predicted(painter.settle()) == ["tree", "car", "background"]
    assert page.locator("#gallery .labelled").all_text_contents() == ["a.png"]
    assert page.locator("#gallery img").evaluate_all("all => all.every(i => i.naturalWidth)")


def test_a_large_image_is_panned_zoomed_and_painted_to_the_pixel(tmp_path, serve, visit):
    image = np.full((6000, 6000), 60, np.uint8)
    image[4000:4100, 5000:5100], image[4050, 5050] = 200, 255
    Image.fromarray(image).save(tmp_path / "large.png")
    painter = visit(serve(tmp_path, *FILTERS))
    expect(painter.page.locator("#image-name")).to_contain_text("6000 × 6000")
    painter.page.mouse.move(*painter.place((5050, 4050)))
    painter.page.mouse.wheel(0, -2000)
    expect(painter.page.locator("#zoom")).to_have_text(re.compile(r"^[4-9]\d\d%"))
    before = painter.place((5050, 4050))
    painter.drag((5050, 4050), (5020, 4030), button="middle")
    assert painter.place((5050, 4050))[0] < before[0] - 100
    assert painter.settle().colour("picture", (5050.5, 4050.5))[0] == 255
    assert painter.colour("picture", (5051.5, 4050.5))[0] == 200

    painter.paint("background", (5110, 4010), (5120, 4060))
    painter.add_class("square")
    painter.size(1)
    painter.paint("square", (5010.5, 4020.5), (5090.5, 4020.5))
    marked = np.argwhere(mask_of(tmp_path, "large") == 1).tolist()
    assert marked == [[4020, x] for x in range(5010, 5091)]
    assert painter.shown("prediction", (5050, 4030)) == "square"


def test_no_acknowledged_stroke_is_lost_and_the_page_says_what_is_unsaved(images, serve, visit):
    server = serve(images, *FILTERS)
    painter = with_three_classes(visit(server))
    page, saved = painter.page, painter.page.locator("#saved")
    second = visit(server).settle()
    second.paint("car", (48, 40))
    assert second.shown("labels", (16, 20)) == "background"
    second.page.close()
    page.reload()
    assert painter.settle().shown("labels", (48, 40)) == "car"

    page.route("**/edit", lambda route: (route.fetch(), route.abort()))  # the answers are lost
    painter.press("Control+z")
    expect(page.locator("#trouble")).to_be_visible()
    expect(saved).to_have_text("1 unsaved change")
    page.unroute_all(behavior="wait")
    assert painter.settle().shown("labels", (48, 40)) is None
    assert painter.shown("labels", (80, 20)) == "tree"  # sent again, it has undone no more

    acknowledged = mask_of(images, "a")
    server.kill()
    painter.drag((16, 44))
    expect(saved).to_have_text("1 unsaved change")
    expect(page.locator("#trouble")).to_contain_text("The server does not answer")
    assert np.array_equal(mask_of(images, "a"), acknowledged)

    server = serve(images, port=server.port)
    page.goto(server.address)
    assert predicted(painter.settle()) == ["background", "car", "tree"]
    expect(saved).to_have_text("All saved")
    assert mask_of(images, "a")[44, 16] == 0
    assert np.array_equal(mask_of(images, "a")[:38], acknowledged[:38])
    assert server.interrupt() == 0


def test_the_export_equals_the_command_and_spares_the_users_files(tmp_path, hub, serve, visit):
    folder = folders.write(tmp_path / "street", ["car"], range(2), ["background", "car"])
    Image.fromarray(stripes("background", "car", "tree")).save(folder / "images/new.png")
    brought = {path: path.read_bytes() for path in folder.rglob("*.*")}
    painter = visit(serve(folder)).settle()
    expect(painter.page.locator("#tally")).to_have_text("2 of 3")
    painter.press("e")
    painter.drag((5, 5), (60, 40))
    painter.open("images/new.png")
    painter.add_class("tree")
    painter.paint("tree", *RED)
    painter.press("Control+z")
    painter.paint("tree", *GREEN)

    model = run_commands(export(painter), tmp_path)
    out = folder / "painted/export-1"
    assert same(sums(head_of(model)), sums(head_of(out / "model.safetensors")))
    assert np.array(Image.open(out / "masks/images/new.png"))[52, [16, 48, 80]].tolist() == [
        0,
        1,
        2,
    ]
    rows = list(csv.DictReader((out / "masks/areas.csv").read_text().splitlines()))
    assert sum(int(row["pixels"]) for row in rows) == 96 * 64 + 2 * 48 * 64
    assert {path: path.read_bytes() for path in brought} == brought


def test_an_export_shows_its_progress_and_is_cancelled(painter, images):
    for number in range(40):
        Image.new("L", (2000, 2000), number).save(images / f"z{number}.png")
    expect(painter.page.locator("#tally")).to_have_text("1 of 43")
    painter.page.click("#open-export")
    painter.page.click("#export-start")
    expect(painter.page.locator("#export-status")).to_contain_text("Predicting: ")
    painter.page.click("#export-cancel")
    expect(painter.page.locator("#export-status")).to_contain_text("Cancelled")
    assert not list((images / "painted").glob("*export*"))


def test_a_model_gains_a_class_without_its_old_images(images, tmp_path, hub, serve, visit):
    old = folders.write(tmp_path / "old", ["car"], shown=["background", "car"])
    model = sx.Segmenter(None, features="pixels")
    model.learn(old)
    model.save(path := tmp_path / "model.safetensors")
    before = path.read_bytes()
    painter = visit(serve(images, "--model", path)).settle()
    assert predicted(painter)[:2] == ["background", "car"]
    painter.add_class("tree")
    painter.paint("tree", *GREEN)
    assert predicted(painter) == ["background", "car", "tree"]

    export(painter)
    exported = sx.Segmenter.load(images / "painted/export-1/model.safetensors")
    assert exported.predict(images / "b.png")[52, [16, 48, 80]].tolist() == [2, 1, 0]
    assert exported.head.counts[:2].equal(model.head.counts)
    assert path.read_bytes() == before
