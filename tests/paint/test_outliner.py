"""The object tool."""

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.constants import HF_HUB_CACHE
from PIL import Image
from playwright.sync_api import expect

from segacil_ext.paint import shapes
from segacil_ext.paint.outliner import REPOSITORY, traced
from tests.paint.conftest import mask_of
from tests.paint.scene import BELOW, FILTERS, with_three_classes


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def test_rings_give_back_the_pixels_that_they_were_traced_from_less_specks():
    inside = np.zeros((64, 64), bool)
    inside[:30, 10:40], inside[10:20, 20:30], inside[40:, 50:] = True, False, True
    specked = inside.copy()
    specked[50, 5], specked[2, 12] = True, False
    rings = [(64 * ring).tolist() for ring in traced(np.where(specked, 1, -1))]
    window, drawn = shapes.outline(rings, inside.shape)
    assert len(rings) == 3
    assert np.array_equal(drawn, inside[window])


def test_clicks_and_a_box_become_hints_and_enter_makes_labels(painter, images):
    page, asked, before = painter.page, [], mask_of(images, "a")

    def answer(route):
        hints = route.request.post_data_json
        asked.append(([click[2] for click in hints["clicks"]], bool(hints["frame"])))
        rings = [square(40, 40, 20), *[square(45, 45, 5)] * (False in asked[-1][0])]
        state = page.request.get(route.request.url.replace("outline", "state")).json()
        route.fulfill(json={"rings": rings, "state": state})

    page.route("**/outline", answer)
    painter.press("w", "2")
    painter.settle()
    for points in ([(50, 50)], [(70, 50)], [(38, 38), (62, 62)], [(47, 47)], [(5, 5)]):
        painter.drag(*points)
        painter.settle()
    painter.press("Backspace")
    assert painter.settle().colour("sketch", (55, 55))[3]
    assert np.array_equal(mask_of(images, "a"), before)
    painter.press("Enter")
    expect(page.locator("#classes small").nth(1)).to_have_text(str((before == 1).sum() + 375))
    assert (mask_of(images, "a")[40:60, 40:60] == 1).sum() == 375
    assert [clicks for clicks, _ in asked] == [[], [1], [1, 1], [], [0], [0, 1], [0]]
    assert [has_frame for _, has_frame in asked] == [False] * 3 + [True] * 4


def test_with_no_weights_it_says_how_to_get_them_and_the_rest_works(images, hub, serve, visit):
    painter = with_three_classes(visit(serve(images, *FILTERS)))
    painter.press("w")
    expect(painter.page.locator("#guide")).to_contain_text(f"hf download {REPOSITORY}")
    painter.press("b")
    painter.paint("car", BELOW[1])
    assert mask_of(images, "a")[52, 48] == 1


def test_the_published_model_outlines_a_disc_from_one_click(tmp_path, monkeypatch, serve, visit):
    if not try_to_load_from_cache(REPOSITORY, "model.safetensors"):
        pytest.skip(f"{REPOSITORY} has not been downloaded")
    for name, value in {"HF_HUB_CACHE": HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
    down, across = np.indices((300, 500))
    discs = [np.hypot(down - 100, across - x) < 40 for x in (120, 380)]
    Image.fromarray(np.where(discs[0] | discs[1], 220, 60).astype(np.uint8)).save(
        tmp_path / "a.png"
    )
    painter = visit(serve(tmp_path, *FILTERS)).settle()
    painter.add_class("disc")
    painter.zoom_in((380, 100), 200)
    painter.press("w")
    painter.drag((380, 100))
    painter.press("Enter")
    expect(painter.page.locator("#classes small").nth(1)).not_to_be_empty()
    found = mask_of(tmp_path, "a") == 1
    assert (found & discs[1]).sum() / (found | discs[1]).sum() > 0.95
