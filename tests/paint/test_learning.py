"""More right labels help, and the page says how well they do."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import segacil_ext as sx
from segacil_ext.paint import shapes
from tests import folders
from tests.paint.conftest import mask_of, stripes
from tests.paint.desk import assert_all_three_agree, edit, exported, opened, settled, stroke, until
from tests.paint.scene import BELOW

NONE = "\N{EN DASH}"


def saved_model(tmp_path, listed, shown):
    model = sx.Segmenter(None, features="pixels")
    model.learn(folders.write(tmp_path / "old", listed, shown=shown))
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_accept_leaves_out_the_rim_and_what_is_unsure_but_not_a_thin_part():
    region, confidence = np.zeros((60, 90), bool), np.full((60, 90), 250, np.uint8)
    region[:40, 10:50], region[20:23, 50:80], region[50:, 60:] = True, True, True
    confidence[10:14, 20:24] = 150
    (window, inside), taken = shapes.accepted(region, confidence, 30, 30), np.zeros_like(region)
    taken[window] = inside
    assert np.flatnonzero(taken[0]).tolist() == list(range(14, 46))  # the image's border is no rim
    assert np.flatnonzero(taken[:, 22]).tolist() == [*range(10), *range(14, 36)]
    assert np.flatnonzero(taken[:, 70]).tolist() == [21]


def test_accept_leaves_out_a_part_that_is_out_of_date_or_was_not_shown(tmp_path):
    Image.fromarray(np.tile(stripes("background", "car"), (20, 1, 1))).save(tmp_path / "a.png")
    with opened(tmp_path) as workspace:
        edit(workspace, "add", name="car")
        stroke(workspace, 0, 10)
        stroke(workspace, 1, 70)
        settled(workspace, box=(0, 0, 96, 1280))
        settled(workspace)
        stroke(workspace, 0, 30)
        first, *outdated = settled(workspace)["prediction"]["parts"]
        accept = {"image": 0, "label": 1, "point": [80, 80], "box": [0, 0, 96, 1280]}
        with pytest.raises(ValueError, match="up to date"):
            edit(workspace, "accept", **accept, parts=[[*first[:4], first[4] - 2], *outdated])
        edit(workspace, "accept", **accept, parts=[first, *outdated])
    assert outdated
    assert np.flatnonzero(mask_of(tmp_path, "a")[:, 80] == 1).max() == first[3] - 5  # a rim


def test_strokes_of_a_new_class_alone_do_not_take_an_unlike_image(tmp_path):
    """The model has seen neither of its two colours."""
    path = saved_model(tmp_path, ["car"], ["background", "car"])
    (folder := tmp_path / "new").mkdir()
    Image.fromarray(stripes("tree", "sign")).save(folder / "a.png")
    with opened(folder, model=path) as workspace:
        edit(workspace, "add", name="sign")
        stroke(workspace, 2, 70)
        settled(workspace)
        shown, model = workspace.follower.overlay.mask.copy(), exported(workspace)
    assert np.array_equal(model.predict(folder / "a.png"), shown)
    assert (shown[:, 56:] == 2).mean() > 0.9
    assert (shown[:, :40] == 2).mean() < 0.1
    model.calibrate = False
    assert (model.predict(folder / "a.png")[:, :40] == 2).float().mean() > 0.9


@pytest.mark.parametrize(
    ("seed", "listed"), [(0, "tree"), (9, "tree"), (9, "tree\ncar")], ids=["known", "new", "listed"]
)
def test_brought_masks_leave_the_models_other_classes_alone(tmp_path, seed, listed):
    shown = ["background", "car", "tree"]
    path = saved_model(tmp_path, ["car"], shown)
    folder = folders.write(tmp_path / "trees", ["tree"], [seed], shown)
    (folder / "classes.txt").write_text(f"background\n{listed}")
    truth = folders.scene(seed, shown)[1]
    with opened(folder, model=path) as workspace:
        model = assert_all_three_agree(workspace, tmp_path)
        shown = workspace.follower.overlay.mask
    assert model.history.steps[-1].backfills
    assert np.array_equal(shown, model.predict(folder / f"images/{seed}.png"))
    assert (mask_of(folder, seed) == truth).mean() > (0.95 if seed else 0.9999)
    (learned := sx.Segmenter.load(path)).learn(folder)
    image = folder / f"images/{seed}.png"
    assert (model.predict(image) == learned.predict(image)).float().mean() > 0.95


def test_each_class_is_scored_on_strokes_that_are_held_out(painter):
    scores = expect(painter.page.locator(".score"))
    scores.to_have_text([NONE] * 3)
    for name, point in zip(("background", "car"), BELOW, strict=False):
        painter.paint(name, point)
    scores.to_have_text(["100%", "100%", NONE])
    painter.paint("tree", (6, 52))  # on the background, which the other strokes cannot foresee
    expect(painter.page.locator(".score").last).to_have_text("0%")


def test_from_three_images_on_whole_ones_are_held_out(images):
    Image.fromarray(stripes("background", "car", "tree", seed=5)).save(images / "c.png")
    with opened(images) as workspace:
        for name in ("car", "tree"):
            edit(workspace, "add", name=name)
        for image, (grey, green) in enumerate([(10, 80), (80, 10), (10, 80)]):
            stroke(workspace, 0, grey, image)
            stroke(workspace, 2, green, image)
        for x in (38, 54):
            stroke(workspace, 1, x)
        settled(workspace)
        classes = until(workspace, lambda state: not state["scoring"])["classes"]
    assert [one["score"] for one in classes] == [1, None, 1]
