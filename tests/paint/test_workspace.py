"""What the server does with its folder, with no browser."""

import os
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

import segacil_ext as sx
from segacil_ext.paint import follower
from segacil_ext.paint.overlay import Overlay
from segacil_ext.paint.watcher import Watcher
from segacil_ext.raster.images import find_images
from segacil_ext.settings import MaskSettings
from tests import folders
from tests.paint.conftest import mask_of, stripes
from tests.paint.desk import assert_all_three_agree, edit, exported, opened, settled, stroke, until
from tests.support import ROOT, python, same, shared, sums


def test_the_sums_are_those_of_the_folder_whatever_happened_on_the_way(images, tmp_path):
    random = np.random.RandomState(0)
    with opened(images) as workspace:
        for name in ("car", "tree", "sign", "-x 'quoted'"):
            edit(workspace, "add", name=name)
        for turn in range(30):
            label, image = int(random.choice([0, 1, 2, 3, 4, 255])), int(random.randint(3))
            stroke(workspace, label, int(random.randint(96)), image, int(random.choice([3, 9, 60])))
            for kind in ["undo", "undo", "redo"][: random.randint(4)] * (turn > 5):
                edit(workspace, kind)
            if turn % 6 == 0:
                settled(workspace, image)
        edit(workspace, "join", label=1, target=3)
        edit(workspace, "join", label=2, target=255)
        stroke(workspace, 4, 20)
        model = assert_all_three_agree(workspace, tmp_path)
    assert model.class_names == ["background", "sign", "-x 'quoted'"]
    assert model.colours[0] == (0x4C, 0x8D, 0xFF)


@pytest.mark.parametrize(("quick", "pictures"), [(0, [False, True]), (1e9, [True])])
def test_a_sketch_comes_first_only_where_the_full_picture_is_slow(
    quick, pictures, images, monkeypatch
):
    shown, put = [], Overlay.put

    def recording(overlay, index, mask, *others, in_full):
        shown.append((in_full, mask))
        put(overlay, index, mask, *others, in_full=in_full)

    monkeypatch.setattr(follower, "_QUICK", quick)
    monkeypatch.setattr(Overlay, "put", recording)
    with opened(images) as workspace:
        edit(workspace, "add", name="car")
        stroke(workspace, 0, 10)
        stroke(workspace, 1, 40)
        settled(workspace)
        shown.clear()
        stroke(workspace, 1, 45)
        settled(workspace)
        (item,), lessons = workspace.labels.stamps, workspace.follower.lessons
        wanted = np.array(lessons.ids)[lessons.image(item).predict()]
    assert [in_full for in_full, _ in shown] == pictures
    assert set(wanted.ravel()) == {0, 1}
    assert np.array_equal(shown[-1][1], wanted)
    assert (shown[0][1] == wanted).mean() > 0.9


def test_the_features_stay_with_the_project(images, tmp_path, hub, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    with opened(images, encoder="dinov2_small") as workspace:
        edit(workspace, "add", name="car")
        stroke(workspace, 1, 40)
        settled(workspace)
    assert {path.parent for path in tmp_path.rglob("*.features")} == {images / "painted/cache"}


@pytest.mark.parametrize("features", ["pixels", "cells"])
def test_a_model_that_knows_the_images_counts_each_once(features, tmp_path, hub):
    old = folders.write(tmp_path / "old", ["car", "tree", "sign"])
    model = sx.Segmenter(sx.load_encoder("dinov2_small"), features=features)
    model.head = sx.AnalyticHead(model.head.in_features, 128)
    model.learn(old)
    model.save(path := tmp_path / "model.safetensors")
    with opened(old / "images", model=path) as workspace:
        stroke(workspace, 1, 20)
        edit(workspace, "undo")
        assert same(sums(exported(workspace).head), sums(model.head))

        for label, name in ((1, "other"), (2, "car"), (1, "tree")):  # they swap names
            edit(workspace, "change", label=label, name=name)
        edit(workspace, "add", name="new")
        edit(workspace, "join", label=3, target=4)
        edit(workspace, "join", label=4, target=2)
        stroke(workspace, 2, 20, size=15)
        stroke(workspace, 255, 40, image=1, size=15)
        assert assert_all_three_agree(workspace, tmp_path).class_names == [
            "background",
            "tree",
            "car",
        ]


@pytest.mark.parametrize("bands", [1, 3, 5])
def test_a_deep_stack_is_painted_slice_by_slice(bands, tmp_path):
    (folder := tmp_path / "stack").mkdir()
    looks = [np.resize(stripes("background", "car", seed=n).T, (bands, 96, 64)) for n in range(6)]
    stack = (
        np.stack(looks).astype(np.uint16) * np.arange(1, bands + 1, dtype=np.uint16)[:, None, None]
    )
    stack[0] *= 3  # it is not painted, and still decides the range
    tifffile.imwrite(folder / "s.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    with opened(folder) as workspace:
        assert [item.name for item in workspace.catalogue.items] == [
            f"s.tif[{n}]" for n in range(1, 7)
        ]
        settled(workspace)
        edit(workspace, "add", name="car")
        stroke(workspace, 0, 10, image=1)
        stroke(workspace, 1, 50, image=4)
        assert_all_three_agree(workspace, tmp_path)
    assert tifffile.imread(folder / "painted/export-1/masks/s.tif").shape == (6, 96, 64)


def test_every_layout_comes_with_its_labels(tmp_path):
    checked = 0
    for case in sorted(shared("cases").glob("*/data")):
        try:
            survey = sx.open_folder(case, "train").survey()
        except (ValueError, FileNotFoundError):  # `learn` refuses it
            continue
        with opened(case, labels=tmp_path / case.parent.name) as workspace:
            state = until(workspace, lambda state: not state["unread"])
            pictures = {item.original for item in workspace.catalogue.items}
        assert not pictures & {s.annotation for s in survey.readings if not s.embedded}, case
        assert state["problems"] == []
        assert folders.digest(tmp_path / case.parent.name) == survey.digest, case
        checked += 1
    assert checked > 15


def test_a_copied_mask_follows_the_users_until_it_is_painted_on(tmp_path):
    folder = folders.write(tmp_path / "set", ["car"], range(2))
    with opened(folder) as workspace:
        stroke(workspace, 1, 20)
        settled(workspace)
    painted = mask_of(folder, 0)
    folders.rewrite(folder / "masks", lambda mask: 1 - mask)
    with opened(folder) as workspace:
        settled(workspace)
    assert np.array_equal(mask_of(folder, 0), painted)
    assert np.array_equal(mask_of(folder, 1), Image.open(folder / "masks/1.png"))


@pytest.mark.parametrize("name", ["a.png", "stack.tif"])
def test_a_replaced_image_never_gets_the_mask_of_the_earlier_one(name, tmp_path):
    def write(*looks):
        count = 1 + (name == "stack.tif")
        mask = np.repeat([[look == "car" for look in looks]], 48, 1).repeat(64, 0).astype(np.uint8)
        for part, values in (("images", stripes(*looks)), ("masks", mask)):
            (folder / part).mkdir(parents=True, exist_ok=True)
            first, *rest = [Image.fromarray(values)] * count
            first.save(folder / part / name, save_all=bool(rest), append_images=rest)
            os.utime(folder / part / name, (0, 0))  # as an archive may leave them
        return folders.digest(folder)

    (folder := tmp_path / "set").mkdir()
    (folder / "classes.txt").write_text("background\ncar")
    for looks in (("background", "car"), ("car", "background")):
        expected = write(*looks)
        with opened(folder) as workspace:
            assert (settled(workspace)["problems"], workspace.findings.warnings) == ([], [])
        assert folders.digest(folder / "painted") == expected

    with opened(folder) as workspace:
        stroke(workspace, 0, 20)
    write("car", "background")  # the same pixels
    with opened(folder) as workspace:
        assert workspace.findings.warnings == []
    write("background", "car")
    with opened(folder) as workspace:
        (warning,) = workspace.findings.warnings
        assert "has changed since it was painted" in warning
        item = workspace.catalogue.items[0]
        assert np.array_equal(workspace.pictures.get(item), stripes("car", "background"))
    item.mask.unlink()
    with opened(folder) as workspace:
        assert (settled(workspace)["problems"], workspace.findings.warnings) == ([], [])
    assert folders.digest(folder / "painted") == folders.digest(folder)


def test_how_masks_are_read_is_remembered(tmp_path):
    folder = folders.write(tmp_path / "set", ["car"], range(2), ids=[200])
    with pytest.raises(ValueError, match="holds the id 200"), opened(folder):
        pass
    for masks in (MaskSettings(threshold=100), MaskSettings()):
        with opened(folder, masks=masks) as workspace:
            assert settled(workspace)["classes"][1]["pixels"] > 0


def test_strokes_outlive_their_image_and_stay_out_of_other_commands(images):
    shutil.copy(images / "a.png", images / "A.jpg")
    with opened(images) as workspace:
        for item in workspace.catalogue.items[:2]:
            stroke(workspace, 0, 10 + 20 * item.id, item.id)
    assert len(list((images / "painted/masks").iterdir())) == 2
    assert len(find_images(images)) == 4
    (images / "a.png").unlink()
    with opened(images) as workspace:
        assert len(settled(workspace)["labelled"]) == 2


def test_a_first_stroke_on_an_image_that_has_just_gone_leaves_no_mask_behind(images, monkeypatch):
    monkeypatch.setattr(Watcher, "rescan", lambda _: False)
    with opened(images) as workspace:
        edit(workspace, "add", name="car")
        settled(workspace)
        workspace.catalogue.items[0].original.unlink()
        with pytest.raises(FileNotFoundError):
            stroke(workspace, 1, 40)
    assert not list((images / "painted/masks").iterdir())


def test_masks_of_background_alone_are_not_read_as_a_white_object(images):
    with opened(images) as workspace:
        edit(workspace, "add", name="car")
        stroke(workspace, 0, 10)
    assert folders.inspected(images / "painted")[0].totals()["pixels"].keys() == {"background"}


@pytest.mark.parametrize(
    "name",
    ["# note", "a # b", "unlabelled", "__ignore__", "a\nb", "car,", '"x"', "name", "3 cars", " "],
)
def test_a_class_name_reads_back_or_is_refused(name, images):
    with opened(images) as workspace:
        edit(workspace, "add", name="tree")
        stroke(workspace, 1, 10)
        try:
            edit(workspace, "add", name=name)
        except ValueError:
            expected = ["background", "tree"]
        else:
            expected = ["background", "tree", name]
        assert [one["name"] for one in workspace.describe()["classes"]] == expected
    assert folders.inspected(images / "painted")[0].dataset.classes.names == expected


def test_a_broken_image_is_reported_and_the_rest_go_on(images):
    with opened(images) as workspace:
        stroke(workspace, 0, 10, image=1)
    (images / "painted/images/b.png").write_bytes(b"no picture")
    with opened(images) as workspace:
        stroke(workspace, 0, 10)
        (problem,) = settled(workspace)["problems"]
        assert "b.png is truncated" in problem
        assert workspace.follower.lessons.draft.head.counts.sum() > 0


def test_a_folder_is_not_shared_or_taken_from_its_owner(images, tmp_path):
    with opened(images), pytest.raises(OSError, match="another segacil paint"), opened(images):
        pass
    theirs = folders.write(tmp_path / "theirs", ["car"])
    with pytest.raises(FileExistsError, match="holds other files"), opened(images, labels=theirs):
        pass


def test_a_folder_of_format_version_1_opens_and_goes_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/paint-1", tmp_path / "old")
    with opened(folder, encoder=None) as workspace:
        state = settled(workspace)
        assert [(c["id"], c["name"], c["colour"]) for c in state["classes"]] == [
            (0, "background", "#4c8dff"),
            (2, "tree", "#123456"),
        ]
        assert workspace.follower.overlay.mask[12, [4, 20]].tolist() == [0, 2]
        edit(workspace, "add", name="car")
        stroke(workspace, 1, 12, size=3)
        assert exported(workspace).class_names == ["background", "car", "tree"]


def test_a_folder_of_format_version_2_opens_and_goes_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/paint-2", tmp_path / "old")
    with opened(folder, encoder=None) as workspace:
        assert [c["pixels"] for c in settled(workspace)["classes"]] == [36, 36]
        assert workspace.follower.overlay.mask[12, [4, 20]].tolist() == [0, 1]
        assert exported(workspace).class_names == ["background", "tree"]


def test_images_are_shown_and_strokes_saved_before_torch_has_loaded(tmp_path):
    code = """
import sys; sys.modules["torch"] = None
from pathlib import Path
from segacil_ext.paint import messages, server, workspace as w
with w.open_workspace(Path(sys.argv[1]), w.PaintSettings(), None, w.Wording(str, str)) as opened:
    opened.pictures.tile(opened.catalogue.items[0], [0, 1, 2], 0, 0, 0)
    opened.watcher.labelled()
    state = opened.describe()
    on = {"image": 0, "checksum": state["checksums"][0], "label": state["classes"][1]["key"]}
    opened.edit(messages.Stroke(key="k", tab="t", kind="stroke", **on, size=200, points=[(9, 9)]))
"""
    result = python("-c", code, folder := folders.write(tmp_path / "set", ["car"]))
    assert result.returncode == 0, result.stderr
    assert (mask_of(folder, 0) == 1).all()


def test_strokes_of_background_alone_correct_a_model_that_has_no_ledger(images, tmp_path):
    model = sx.Segmenter(None, features="pixels", ledger=False)
    model.learn(folders.write(tmp_path / "old", ["car"]))
    model.save(path := tmp_path / "model.safetensors")
    with opened(images, model=path) as workspace:
        stroke(workspace, 0, 48)
        with pytest.warns(match="no pixels of 'car'"):
            gained = assert_all_three_agree(workspace, tmp_path).head.counts - model.head.counts
    assert gained.tolist() == [(mask_of(images, "a") == 0).sum(), 0]


def test_the_open_image_is_not_decoded_a_second_time(images):
    with opened(images) as workspace:
        pictures, (first, second, _) = workspace.pictures, workspace.catalogue.items
        assert pictures.get(first) is pictures.read(first)
        assert pictures.read(second) is not pictures.read(second)


def test_a_stacks_range_is_taken_from_all_its_slices(tmp_path):
    slices = np.random.RandomState(0).randint(100, 200, (23, 32, 32)).astype(np.uint16)
    slices[7, :16] = 3000
    tifffile.imwrite(tmp_path / "stack.tif", slices, photometric="minisblack")
    with opened(tmp_path) as workspace:
        workspace.pictures.get(workspace.catalogue.items[0])
        assert workspace.project.intake.ranges[0] == (100, 3000)


def test_a_folder_of_format_version_3_keeps_its_classes_keys(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/paint-3", tmp_path / "old")
    with opened(folder, encoder=None) as workspace:
        classes = settled(workspace)["classes"]
        assert [(c["key"], c["pixels"]) for c in classes][1:] == [("a key", 36)]
        assert workspace.follower.overlay.mask[12, [4, 20]].tolist() == [0, 1]
