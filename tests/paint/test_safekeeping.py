"""Work that was saved stays, and the page says what was not."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import segacil_ext as sx
from tests import folders
from tests.paint.conftest import mask_of
from tests.paint.desk import edit, made, opened, stroke
from tests.paint.scene import BELOW, FILTERS, with_three_classes


def saved(painter):
    return expect(painter.page.locator("#saved"))


def test_a_late_undo_spares_what_another_tab_has_saved(images, serve, visit):
    first = with_three_classes(visit(server := serve(images, *FILTERS)))
    second = visit(server).settle()
    first.page.route("**/edit", lambda route: route.abort())
    first.press("Control+z")
    saved(first).to_have_text("1 unsaved change")
    second.paint("car", BELOW[1])
    before = mask_of(images, "a")
    first.page.unroute_all(behavior="wait")
    expect(first.page.locator("#toast")).to_contain_text("undo was left out")
    assert np.array_equal(mask_of(images, "a"), before)


def test_edits_that_wait_for_a_server_keep_their_meaning(images, serve, visit):
    painter = with_three_classes(visit(server := serve(images, *FILTERS)))
    server.kill()
    painter.press("Control+z", "1")  # of a step that the next server does not have
    for point in BELOW:
        painter.drag(point)
    painter.press("Control+z", "Control+z", "Control+y", "2")
    painter.drag(BELOW[0])
    fresh = visit(serve(images, port=server.port)).settle()
    for tab in (fresh, painter):
        saved(tab).to_have_text("All saved")
    assert mask_of(images, "a")[[20, 52, 52, 52], [80, 16, 48, 80]].tolist() == [2, 1, 0, 255]


@pytest.mark.parametrize("discards", [False, True])
def test_another_port_tells_of_waiting_strokes_which_spare_newer_ones(
    images, serve, visit, discards
):
    painter = with_three_classes(visit(first := serve(images, *FILTERS)))
    first.kill()
    painter.drag(BELOW[0], BELOW[2])
    painter.page.goto((second := serve(images)).address)
    assert second.port != first.port
    saved(painter).to_have_text("1 unsaved change")
    expect(painter.page.locator("#trouble")).to_contain_text(f"--port {first.port}")
    painter.settle().paint("car", BELOW[1])
    if discards:
        painter.page.click("#discard")
        saved(painter).to_have_text("All saved")
    second.kill()
    painter.page.goto(serve(images, port=first.port).address)
    saved(painter.settle()).to_have_text("All saved")
    assert mask_of(images, "a")[52, [48, 80]].tolist() == [1, 255 if discards else 2]


def test_a_dialog_closes_when_its_class_has_gone(images, serve, visit):
    first = with_three_classes(visit(server := serve(images, *FILTERS)))
    second = visit(server).settle()
    first.edit_class("tree")
    second.edit_class("tree")
    second.page.select_option("#class-target", label="car")
    second.page.click("#class-save")
    second.add_class("sign")
    expect(first.page.locator("#class-dialog")).to_be_hidden()
    expect(first.page.locator("#toast")).to_contain_text("in another tab")


@pytest.mark.parametrize("kind", ["join", "change", "stroke"])
def test_an_edit_of_a_class_never_reaches_the_one_that_took_its_id(images, kind):
    fields = {
        "join": {"target": 255},
        "change": {"name": "van"},
        "stroke": {"image": 0, "size": 3, "points": [[1, 1]]},
    }
    with opened(images) as workspace:
        edit(workspace, "add", name="car")
        late = made(workspace, kind, label=1, **fields[kind])
        edit(workspace, "join", label=1, target=0)
        edit(workspace, "add", name="sign")
    with opened(images) as workspace, pytest.raises(ValueError, match="deleted or joined"):
        workspace.edit(late)


def test_a_late_eraser_spares_newer_labels(images):
    with opened(images) as workspace:
        late = made(workspace, "stroke", "other", image=0, label=255, size=99, points=[[9, 9]])
        stroke(workspace, 0, 10)
        before = mask_of(images, "a")
        assert "its labels were kept" in workspace.edit(late).note
    assert np.array_equal(mask_of(images, "a"), before)


def test_discarding_is_beside_the_image_and_asks_first(painter):
    page, asked = painter.page, []
    page.route("**/edit", lambda route: route.abort())
    painter.drag(BELOW[0])
    expect(page.locator("aside #discard")).to_be_visible()
    page.evaluate("window.confirm = () => false")
    page.click("#discard")
    saved(painter).to_have_text("1 unsaved change")
    page.expose_function("asked", asked.append)
    page.evaluate("() => { window.confirm = (text) => Boolean(asked(text)); }")
    page.click("#discard")
    saved(painter).to_have_text("All saved")
    assert asked == ["Discard 1 unsaved change for good?"]


def test_another_model_sets_the_first_aside(images, tmp_path):
    for name in ("car", "tree"):
        model = sx.Segmenter(None, sx.AnalyticHead(79, 32), features="pixels")
        model.learn(folders.write(tmp_path / name, [name]))
        model.save(path := tmp_path / f"{name}.safetensors")
        with opened(images, model=path) as workspace:
            notes = workspace.findings.notes
    assert "start-1.safetensors" in notes[0]
    for own, name in (("start-1", "car"), ("start", "tree")):
        kept = images / f"painted/{own}.safetensors"
        assert kept.read_bytes() == (tmp_path / f"{name}.safetensors").read_bytes()


def test_the_page_says_when_its_folder_has_gone(painter, images, tmp_path):
    mask = images / "painted/masks/a.png"
    shutil.move(mask, tmp_path / "mask")
    expect(painter.page.locator("#trouble")).to_contain_text("a.png has been deleted")
    shutil.move(tmp_path / "mask", mask)
    shutil.move(images / "painted", tmp_path / "aside")
    expect(painter.page.locator("#trouble")).to_contain_text("painted has been deleted")
    painter.drag(BELOW[0])
    saved(painter).to_have_text("Not saved")
    expect(painter.page.locator("#discard")).to_be_visible()
    assert not (images / "painted").exists()
    shutil.move(tmp_path / "aside", images / "painted")
    saved(painter).to_have_text("All saved")
    assert mask_of(images, "a")[[20, 52], 16].tolist() == [0, 2]
