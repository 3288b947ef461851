"""The page follows folders as people really keep them."""

import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import expect

from tests import folders
from tests.paint.conftest import mask_of, stripes
from tests.paint.desk import edit, opened, settled, stroke, until
from tests.paint.scene import FILTERS, RED


def write_scenes(folder, count=2):
    """Only the fourth band has a bright half."""
    for number in range(count):
        bands = np.full((4, 64, 96), 40 + number, np.uint8)
        bands[3, :, 48:] = 240
        tifffile.imwrite(
            folder / f"scene{number}.tif", bands, imagej=True, metadata={"axes": "CYX"}
        )


def test_an_overview_does_not_lock_out_the_scenes_whose_bands_can_be_viewed(tmp_path, serve, visit):
    Image.fromarray(stripes("car")).save(tmp_path / "overview.png")
    write_scenes(tmp_path, 1)
    painter = visit(serve(tmp_path, *FILTERS))
    expect(painter.page.locator("#unreadable")).to_contain_text("overview.png has 3 bands")
    painter.open("scene0.tif")
    expect(painter.page.locator("#unreadable")).to_be_hidden()
    assert painter.colour("picture", (80, 20))[:3] == [40, 40, 40]
    painter.page.select_option("#red", label="4")
    assert painter.settle().colour("picture", (80, 20))[:3] == [240, 40, 40]


@pytest.mark.parametrize("restarts", [False, True])
def test_scenes_open_after_an_overview_that_came_first(tmp_path, restarts):
    def check(workspace):
        edit(workspace, "add", name="bright")
        stroke(workspace, 0, 10, image=1)
        stroke(workspace, 1, 70, image=1)
        problems = settled(workspace, 1)["problems"]  # the overview's, if it was still in view
        assert [own for own in problems if "overview.png has 3 bands" not in own] == []
        assert workspace.follower.overlay.mask[60, [5, 90]].tolist() == [0, 1]

    Image.fromarray(stripes("car")).save(tmp_path / "overview.png")
    with opened(tmp_path) as workspace:
        settled(workspace)
        if not restarts:
            write_scenes(tmp_path)
            workspace.watcher.rescan()
            check(workspace)
    if restarts:
        write_scenes(tmp_path)
        with opened(tmp_path) as workspace:
            check(workspace)


def test_a_broken_files_reason_stays_until_the_file_is_whole(images, serve, visit):
    whole = (images / "a.png").read_bytes()
    (images / "a.png").write_bytes(whole[:200])
    painter = visit(serve(images, *FILTERS))
    expect(painter.page.locator("#unreadable")).to_contain_text("a.png is truncated")
    painter.page.clock.install()
    painter.page.clock.fast_forward(60_000)
    expect(painter.page.locator("#unreadable")).to_be_visible()
    (images / "a.png").write_bytes(whole)
    expect(painter.page.locator("#unreadable")).to_be_hidden()
    assert painter.settle().colour("picture", RED[0])[0] > 200


def test_new_files_come_in_and_the_view_stays(painter, images):
    painter.zoom_in((48, 20), 300)
    place = painter.place((0, 0))
    (images / "a long name for a subfolder 12").mkdir()
    path = images / "a long name for a subfolder 12/a long name for a stack.tif"
    tifffile.imwrite(path, np.stack([stripes("car")] * 2), photometric="rgb")
    (images / "c.png").unlink()
    expect(painter.page.locator("#tally")).to_have_text("1 of 4")
    assert painter.settle().place((0, 0)) == place
    entry = painter.page.locator("#gallery button").nth(1)
    box = entry.bounding_box()
    for line, ending in ((".folder", "folder 12/"), (".file", "ack.tif[2]")):
        expect(tail := entry.locator(f"{line} > :last-child")).to_contain_text(ending)
        own = tail.bounding_box()
        assert own["x"] + own["width"] <= box["x"] + box["width"]


def test_a_new_image_brings_its_mask(tmp_path):
    folder, more = (folders.write(tmp_path / str(n), ["car"], [n]) for n in range(2))
    with opened(folder) as workspace:
        settled(workspace)
        shutil.copytree(more, folder, dirs_exist_ok=True)
        until(workspace, lambda state: len(state["checksums"]) == 2)
    assert np.array_equal(mask_of(folder, 1), Image.open(more / "masks/1.png"))


def test_the_most_unsure_image_is_an_unlabelled_one_and_a_new_one_each_time(painter, images):
    Image.fromarray(stripes("sign")).save(images / "d.png")
    painter.open("c.png")
    painter.paint("car", (10, 10))
    painter.paint("tree", (80, 10))  # which leaves it in the most doubt
    expect(painter.page.locator("#tally")).to_have_text("2 of 4")
    page, offered, held = painter.page, [], []
    page.route("**/neediest", lambda route: held.append(route))
    for _ in range(2):
        painter.open("a.png")
        painter.press("n")
        expect(page.locator("#neediest")).to_have_text("Looking…")
        while not held:
            page.wait_for_timeout(10)
        held.pop().continue_()
        expect(page.locator("#neediest")).to_be_enabled()
        offered.append(page.text_content("#image-name").split()[0])
    assert sorted(offered) == ["b.png", "d.png"]


def test_a_refused_name_stays_in_its_field_with_the_remedy(painter):
    page = painter.page
    painter.add_class("van # red")
    expect(page.locator("#add-fault")).to_contain_text("leave out the '#'")
    assert (page.input_value("#new-class"), painter.chosen()) == ("van # red", [])
    painter.edit_class("car")
    page.fill("#class-name", "unlabelled")
    page.press("#class-name", "Enter")
    expect(page.locator("#class-fault")).to_contain_text("add another word")
    assert page.input_value("#class-name") == "unlabelled"


def test_labels_are_faded_and_hidden_until_the_next_stroke(painter):
    labels = expect(painter.page.locator("#labels"))
    painter.page.fill("#labels-opacity", "40")
    labels.to_have_css("opacity", "0.4")
    painter.press("l")
    labels.to_have_css("opacity", "0")
    painter.drag(RED[0])
    labels.to_have_css("opacity", "0.4")
