"""A folder's files and its table agree, whatever is predicted into it and however that ends."""

import csv
import json
import os
import re
import shutil
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from segacil_ext.outputs import predictions
from segacil_ext.outputs.folder import BACKUP, OutputFolder
from segacil_ext.outputs.jobs import named_images
from segacil_ext.outputs.manifest import FILE
from segacil_ext.outputs.writer import Legend, Result
from segacil_ext.workflows.predict import planned
from tests.support import ROOT

LEGEND = Legend(["background", "car"], [(0, 0, 0), (128, 0, 0)], [0, 1])
SIZE = 6, 8
WHOLE = [(slice(0, 6), slice(0, 8))]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def image(name, slices=1):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, np.zeros((slices, *SIZE), np.uint8), photometric="minisblack")
    else:
        Image.new("L", SIZE[::-1]).save(path)


@contextmanager
def predicting(*sources, out="out", model="a", overlays=True, confidence=False):
    images = named_images(map(Path, sources))
    with (
        planned(images, Path(out), overlays=overlays, confidence=confidence) as made,
        made.writing(LEGEND, model),
    ):
        yield made


def feed(made, job, cars, slices=None, windows=WHOLE):
    """Each mask has that many pixels of car."""
    order = np.arange(48, dtype=np.uint8).reshape(SIZE)
    layers = np.uint8(order < cars), order, np.dstack([order * 5] * 3)
    for index in job.slices[:slices]:
        for writer in made.writers(job, index, SIZE):
            for window in windows:
                writer.write(window, Result(*(layer[window] for layer in layers)))
            writer.close()
        made.closed(job)


def predict(*sources, cars, windows=WHOLE, **options):
    with predicting(*sources, **options) as made:
        for job in made.jobs:
            feed(made, job, cars, windows=windows)


def files(out="out"):
    found = (path.relative_to(out).as_posix() for path in Path(out).rglob("*") if path.is_file())
    return {name for name in found if not name.startswith(".")}


def cars(out="out"):
    """By the table, which has to agree with the masks."""
    with Path(out, "areas.csv").open(encoding="utf-8", newline="") as file:
        rows = [(r["image"], int(r["pixels"])) for r in csv.DictReader(file) if r["class"] == "car"]
    masks = [Path(out, n) for n in files(out) if not re.match("overlays|confidence|areas", n)]
    stored = [tifffile.imread(p) if p.suffix == ".tif" else np.array(Image.open(p)) for p in masks]
    sums = [own.sum() for values in stored for own in values.reshape(-1, 48)]
    assert sorted(sums) == sorted(pixels for _, pixels in rows)
    assert len(dict(rows)) == len(rows)
    return dict(rows)


def test_windows_give_the_files_of_one_pass():
    image("in/a.png"), image("in/s.tif", 2)
    halves = (slice(4, 6), slice(0, 4)), (slice(3, 8), slice(0, 3))
    windows = [(rows, columns) for rows in halves[0] for columns in halves[1]]
    predict("in", cars=29, confidence=True)
    predict("in", cars=29, confidence=True, out="parts", windows=windows)
    assert len(files()) == 8
    for name in files():
        assert Path("out", name).read_bytes() == Path("parts", name).read_bytes()


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("plate1/0.png", "plate2/0.png", "plate2/0.png"),
        ("a/plate/0.png", "b/plate/0.png", "plate/0.png"),
        ("plate/0.png", "plate/0.jpg", "plate/0.jpg"),
        ("plate1/a.png", "plate2/A.png", "plate2/A.png"),
        ("plate1/0.png", "overlays/0.png", "overlays/0.png"),
    ],
)
def test_another_image_of_the_same_name_takes_nothing_away(first, second, name):
    image(first), image(second)
    predict(first, cars=1, overlays=False)
    for count_ in (2, 3):
        predict(second, cars=count_, overlays=False)
    predict(first, cars=4, overlays=False)
    with Path("out/areas.csv").open(newline="") as file:
        rows = {r["image"]: r["pixels"] for r in csv.DictReader(file) if r["class"] == "car"}
    assert rows == {Path(first).name: "4", name: "3"}
    masks = Path("out", Path(first).name), Path("out", name).with_suffix(".png")
    assert [np.sum(Image.open(path)) for path in masks] == [4, 3]


def test_many_folders_of_one_name_and_an_input_in_the_way():
    for name in ["a/plate", "b/plate", "out/plate"]:
        image(f"{name}/0.png")
    for number, name in enumerate(["a/plate", "b/plate", "out/plate"]):
        predict(name, cars=number + 1, overlays=False)
    assert np.sum(Image.open("out/plate/0.png")) == 0
    Path("out/plate/0.png").unlink()
    assert cars() == {"0.png": 1, "plate-2/0.png": 2, "plate-3/0.png": 3}


def test_an_image_is_known_again_when_it_is_moved_changed_or_named_otherwise():
    image("project/Jane Doe/sub/a.png")
    predict("project/Jane Doe/sub", cars=1, out="project/out")
    Path("project/Jane Doe").rename("project/in")
    predict("project/in/sub", cars=2, out="project/out")
    assert cars("project/out") == {"a.png": 2}
    shutil.copytree("project", ".", dirs_exist_ok=True)
    image("in/sub/a.png")
    predict("in", cars=3)
    assert cars() == {"sub/a.png": 3}
    assert files() == {"sub/a.png", "overlays/sub/a.jpg", "areas.csv"}


def test_the_manifest_names_no_folder_of_the_users():
    image("Jane Doe/a.png")
    predict(Path("Jane Doe").absolute(), cars=1)
    assert "Jane" not in Path("out", FILE).read_text()


@pytest.mark.parametrize("slices", [2, 1])
def test_nothing_stays_of_an_images_earlier_prediction(slices):
    image("in/a.png"), image("in/s.tif", 3)
    predict("in", cars=1, confidence=True)
    image("in/s.tif", slices)
    predict("in", cars=2, model="b")
    own = ["s.tif", "overlays/s/0001.jpg", "overlays/s/0002.jpg"] if slices > 1 else ["s.png"]
    assert files() - {"overlays/s.jpg"} == {"a.png", "overlays/a.jpg", "areas.csv", *own}
    assert cars() == dict.fromkeys(["a.png", *(["s.tif[1]", "s.tif[2]"], ["s.tif"])[2 - slices]], 2)
    assert not Path("out/confidence").exists()


def test_a_changed_file_is_never_deleted_and_another_models_masks_are_told_of():
    image("in/a.png"), image("in/b.png")
    predict("in", cars=1, confidence=True)
    Path("out/confidence/a.png").write_text("mine")
    with pytest.warns(UserWarning, match="another model's masks, of 1 image"):
        predict("in/a.png", cars=2, model="b")
    assert Path("out/confidence/a.png").read_text() == "mine"
    assert cars() == {"a.png": 2, "b.png": 1}


def test_a_folder_that_was_emptied_starts_afresh():
    image("plate1/0.jpg"), image("plate2/0.png")
    predict("plate1", cars=1, overlays=False)
    for name in files():
        Path("out", name).unlink()
    predict("plate2", cars=2, overlays=False)
    predict("plate1", cars=3, overlays=False)
    assert cars() == {"0.png": 2, "plate1/0.jpg": 3}


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failure_keeps_the_whole_images_and_no_part_of_one(error):
    image("in/a.png"), image("in/s.tif", 2), image("in/z.png")
    predict("in", cars=1)
    overlay = Path("out/overlays/s/0001.jpg").read_bytes()
    with suppress(error), predicting("in") as made:
        feed(made, made.jobs[0], 2)
        feed(made, made.jobs[1], 30, slices=1)
        raise error
    assert cars() == {"a.png": 2, "s.tif[1]": 1, "s.tif[2]": 1, "z.png": 1}
    assert Path("out/overlays/s/0001.jpg").read_bytes() == overlay
    assert not list(Path("out").glob("*.partial"))


class Killed(BaseException):
    pass


@pytest.mark.parametrize("error", [KeyboardInterrupt, Killed])
def test_a_commit_that_is_cut_short_at_any_rename_is_whole_or_absent(monkeypatch, error):
    image("in/a.png"), image("in/b.png")
    outcomes = []
    for limit in count():
        predict("in", cars=1, confidence=True)
        calls = count()

        def failing(rename, calls=calls, limit=limit):
            def call(*arguments):
                if next(calls) == limit:
                    raise error
                rename(*arguments)

            return call

        with suppress(error), monkeypatch.context() as patch, predicting("in") as made:
            for job in made.jobs:
                feed(made, job, 2)
            for name in ("rename", "replace"):
                patch.setattr(os, name, failing(getattr(os, name)))
        if error is Killed:
            with OutputFolder(Path("out")):
                pass
        outcomes.append((*cars().values(), "confidence/a.png" in files()))
        if next(calls) <= limit:
            break
    assert set(outcomes) == {(1, 1, True), (2, 2, False)}


def test_a_long_run_commits_as_it_goes_and_spares_a_mask_that_is_edited_meanwhile(monkeypatch):
    image("in/a.png"), image("in/b.png")
    predict("in", cars=1)
    monkeypatch.setattr(predictions, "_LEAST_WAIT", -1)
    with predicting("in") as made:
        feed(made, made.jobs[0], 2)
        assert cars() == {"a.png": 2, "b.png": 1}
        Path("out/b.png").write_text("mine")
        feed(made, made.jobs[1], 2)
    assert (Path("out/b.png").read_text(), list(made.written)) == ("mine", made.jobs[:1])
    assert "b.png has been changed" in str(*made.problems)


def test_two_commands_fill_one_folder_at_once():
    image("plate1/0.png"), image("plate2/0.png")
    with predicting("plate2") as made:
        feed(made, made.jobs[0], 2)
        predict("plate1", cars=1)
    assert cars() == {"0.png": 1, "plate2/0.png": 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "upgrade"), ({"hashes": {"../a.png": ""}}, "outside"), ({"images": 1}, FILE)],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(change, message):
    image("a.png")
    predict("a.png", cars=1)
    (path := Path("out", FILE)).write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        predict("a.png", cars=2)


@pytest.mark.parametrize("stored", ["predictions-0", "predictions-1"])
class TestAStoredFolder:
    """Of a.png, b.png and three slices, with confidence. Version 0 has no manifest."""

    @pytest.fixture(autouse=True)
    def _copy(self, _in_a_new_folder, stored):
        shutil.copytree(ROOT / "tests/formats" / stored, "out")
        image("in/a.png"), image("in/s.tif", 2)

    @pytest.mark.filterwarnings("ignore:.*another model")
    def test_it_takes_its_images_again_and_keeps_the_others(self):
        others = {name: Path("out", name).read_bytes() for name in files() if "b." in name}
        before = cars()
        predict("in", cars=2)
        assert cars() == {"b.png": before["b.png"], "a.png": 2, "s.tif[1]": 2, "s.tif[2]": 2}
        overlays = {"overlays/a.jpg", "overlays/s/0001.jpg", "overlays/s/0002.jpg"}
        assert files() == {*others, *overlays, "a.png", "s.tif", "areas.csv"}
        assert [Path("out", name).read_bytes() for name in others] == list(others.values())

    @pytest.mark.filterwarnings("ignore:.*another model")
    def test_another_image_of_the_same_name_loses_nothing(self):
        mask, table = (Path("out", name).read_bytes() for name in ("a.png", "areas.csv"))
        image("plate2/a.png")
        predict("plate2", cars=2)
        kept = Path("out", BACKUP) if cars()["a.png"] == 2 else Path("out")
        assert (kept / "a.png").read_bytes() == mask
        assert (kept / "areas.csv").read_bytes().startswith(table)

    @pytest.mark.parametrize("name", ["a.png", "s.tif", "overlays/a.jpg"])
    def test_a_changed_file_is_refused(self, name):
        content = bytearray((path := Path("out", name)).read_bytes())
        content[-25] ^= 1
        path.write_bytes(content)
        with pytest.raises(FileExistsError, match=re.escape(str(path))):
            predict("in", cars=2)
