"""Nothing is saved that the user did not mean."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.paint.conftest import mask_of
from tests.paint.scene import BELOW, FILTERS, with_three_classes

CORNERS = (70.5, 36.5), (90.5, 36.5), (90.5, 44.5), (70.5, 44.5)


def toast(painter):
    return expect(painter.page.locator("#toast"))


@pytest.fixture
def crack(tmp_path, serve, visit):
    """A bright line, 12 pixels wide, runs down an image of several parts."""
    image = np.full((1500, 1500), 60, np.uint8)
    image[:, 701:713] = 220
    Image.fromarray(image).save(tmp_path / "large.png")
    painter = visit(serve(tmp_path, *FILTERS)).settle()
    painter.add_class("crack")
    painter.size(6)
    painter.paint("crack", (707, 60), (707, 160))
    painter.size(40)
    painter.paint("background", (500, 40), (676, 40), (676, 200))
    painter.paint("background", (738, 40), (738, 200), (900, 200))
    return painter


def test_accept_takes_only_what_is_in_view(crack, tmp_path):
    crack.zoom_in((707, 750), 1200)
    crack.settle().press("a")
    crack.drag((707, 750))
    crack.settle()
    down, across = np.nonzero(mask_of(tmp_path, "large")[300:] != 255)
    assert 100 < np.ptp(down) < 200
    assert set(across) <= set(range(701, 713))


def test_accept_works_on_what_is_shown_when_zoomed_out(crack, tmp_path):
    crack.zoom_in((707, 750), -400)
    edge = crack.settle().page.evaluate(
        """async () => {
          const { predictedAt } = await import("./stage.js");
          let x = 707;
          while (predictedAt([x + 1, 750]).name === "crack") x++;
          return x;
        }"""
    )
    assert edge == 715  # which the prediction's pixel at 712 stands for, and is background itself
    crack.press("a")
    crack.drag((edge + 0.5, 750))
    crack.settle()
    toast(crack).to_be_hidden()
    assert mask_of(tmp_path, "large")[1400, 707] == 1


@pytest.mark.parametrize("key", ["h", "u"])
def test_accept_needs_the_classes_to_be_shown(painter, images, key):
    before = mask_of(images, "a")
    painter.press(key, "a")
    painter.drag(BELOW[1])
    toast(painter).to_contain_text("Show the prediction")
    assert np.array_equal(mask_of(images, "a"), before)


def test_a_polygon_takes_the_class_at_its_end_and_loses_its_last_corner(painter, images):
    painter.press("2", "p")
    for corner in (*CORNERS, (5, 60), (5, 5)):
        painter.drag(corner)
    painter.press("Backspace", "Control+z", "1", "Enter")
    painter.settle()
    mask = mask_of(images, "a")
    assert (mask[36:45, 70:91] == 0).all()
    assert (mask[36:] != 255).sum() == 9 * 21


def test_the_brush_follows_a_join_and_stops_after_a_deletion(images, serve, visit):
    painter = with_three_classes(visit(server := serve(images, *FILTERS)))
    painter.edit_class("tree")
    painter.page.select_option("#class-target", label="car")
    painter.page.press("#class-target", "Tab")
    painter.page.click("#class-save")
    assert painter.settle().chosen() == ["car"]
    painter.drag(BELOW[2])
    painter.settle()
    assert (before := mask_of(images, "a"))[52, 80] == 1

    other = visit(server).settle()
    other.edit_class("car")
    other.page.click("#class-delete")
    other.add_class("sign")  # which takes the same id
    painter.page.bring_to_front()
    expect(painter.page.locator("#guide")).to_contain_text("Choose a class")
    painter.drag(BELOW[0])
    toast(painter).to_contain_text("Choose a class first")
    assert np.array_equal(mask_of(images, "a"), np.where(before == 1, 255, before))


def test_a_stroke_goes_to_a_class_that_is_still_to_be_saved(painter, images):
    page = painter.page
    page.route("**/edit", lambda route: route.fulfill(status=503, body="the export is reading"))
    page.fill("#new-class", "sign")
    page.press("#new-class", "Enter")
    painter.drag(BELOW[0])
    expect(page.locator("#saved")).to_have_text("2 unsaved changes")
    page.unroute_all(behavior="wait")
    assert painter.settle().chosen() == ["sign"]
    assert mask_of(images, "a")[52, 16] == 3


def test_the_size_box_gives_up_the_keyboard(painter, images):
    page = painter.page
    page.fill("#size", "15")
    painter.press("e")
    painter.drag((48, 20))
    painter.settle()
    assert (mask_of(images, "a")[14:27, 48] == 255).all()
    page.click("#size")
    page.fill("#size", "5")
    page.mouse.move(*painter.place(BELOW[0]))
    painter.press("2")
    assert (painter.chosen(), page.input_value("#size")) == (["car"], "5")


@pytest.mark.parametrize("opener", ["#open-keys", "#open-export", "#classes .edit >> nth=1"])
def test_the_space_bar_pans_after_a_dialog(painter, images, opener):
    before, place = mask_of(images, "a"), painter.place((0, 0))
    painter.page.click(opener)
    painter.press("Escape")
    painter.page.keyboard.down(" ")
    painter.drag(BELOW[0], BELOW[1])
    painter.page.keyboard.up(" ")
    assert painter.settle().place((0, 0))[0] > place[0]
    assert np.array_equal(mask_of(images, "a"), before)
    assert not painter.page.locator("dialog[open]").count()


@pytest.mark.parametrize("tool", ["b", "a"])
def test_a_pinch_zooms_and_paints_nothing(painter, images, tool):
    before, zoom = mask_of(images, "a"), int(painter.page.text_content("#zoom")[:-1])
    fingers, (x, y) = painter.page.context.new_cdp_session(painter.page), painter.place((48, 45))
    painter.press(tool)
    for kind, offsets in (
        ("touchStart", [-40]),
        ("touchStart", [-40, 40]),
        ("touchMove", [-80, 80]),
        ("touchEnd", []),
    ):
        points = [{"x": x + offset, "y": y, "id": n} for n, offset in enumerate(offsets)]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert int(painter.settle().page.text_content("#zoom")[:-1]) == pytest.approx(2 * zoom, abs=3)
    assert np.array_equal(mask_of(images, "a"), before)


def test_no_status_moves_the_image(painter):
    page = painter.page

    def places():
        found = []
        for width in range(900, 1400, 20):
            page.set_viewport_size({"width": width, "height": 768})
            found.append(page.locator("#stage").bounding_box())
        return found

    before = places()
    page.route("**/edit", lambda route: route.abort())
    for _ in range(10):
        painter.drag(BELOW[0])
    expect(page.locator("#saved")).to_have_text("10 unsaved changes")
    assert places() == before
