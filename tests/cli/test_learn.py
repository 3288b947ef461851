import json
import shutil
import threading

import pytest
import torch

import segacil_ext as sx
from segacil_ext.progress import Progress
from segacil_ext.workflows import model_file
from tests import folders
from tests.support import head_of, same, sums


def described(segacil, model):
    return json.loads(segacil("info", model, "--json").stdout)


def test_a_class_is_added_with_the_old_folder_gone(
    segacil, learn, model, street, scooters, tmp_path
):
    shutil.rmtree(street)
    result = segacil("learn", model, "--data", scooters)  # no flag is repeated
    assert "255 is 'scooter', not void" in result.stderr
    assert "Learned 12 images (new: scooter)" in result.stdout
    shown = ["background", "car", "tree", "scooter"]
    test = folders.write(tmp_path / "test", ["scooter", "tree", "car"], range(50, 54), shown)
    scores = json.loads(segacil("evaluate", model, "--data", test, "--json").stdout)
    assert list(scores["iou"]) == shown
    assert min(scores["iou"].values()) > 80

    info = described(segacil, model)
    assert [step["classes"] for step in info["steps"]] == [["car", "tree"], ["scooter"]]
    assert [entry["pixels"] for entry in info["classes"]] == head_of(model).counts.tolist()
    assert f"{info['classes'][3]['pixels']:,}" in segacil("info", model).stdout


def test_a_known_class_that_no_mask_marks_is_pseudo_labelled_though_it_is_listed(
    learn, model, tmp_path
):
    before = head_of(model).counts
    data = folders.write(
        tmp_path / "more", ["sign"], range(5, 8), ["background", "car", "tree", "sign"]
    )
    (data / "classes.txt").write_text("Background\nsign\n T.R.E.E \nlamp")
    result = learn(model, data)
    assert "warning: no pixels of 'T.R.E.E', 'lamp'" in result.stderr
    loaded = sx.Segmenter.load(model)
    assert loaded.class_names == ["background", "car", "tree", "sign", "lamp"]
    assert "No mask marks 'tree', which is therefore taken as unlisted" in result.stderr
    assert (loaded.head.counts[:3] > before).all()


def test_a_label_maps_colours_become_the_models(segacil, learn, street, tmp_path):
    (street / "labelmap.txt").write_text("background:0,0,0::\ncar:9,8,7::\ntree:1,2,200::")
    learn(tmp_path / "m", street)
    colours = [entry["colour"] for entry in described(segacil, tmp_path / "m")["classes"]]
    assert colours == [[0, 0, 0], [9, 8, 7], [1, 2, 200]]


def test_a_model_goes_on_enlarging_images(segacil, learn, model, street, scooters, tmp_path):
    large = tmp_path / "large.safetensors"
    learn(large, street, "--min-pixels", 448**2)
    for path in (model, large):
        learn(path, scooters)
    assert described(segacil, large)["settings"]["min_pixels"] == 448**2
    assert head_of(large).counts.sum() / head_of(model).counts.sum() == pytest.approx(4, rel=0.1)


def test_the_same_folder_is_noticed_under_any_name(refused, learn, model, street, tmp_path):
    before, copy = head_of(model).counts, shutil.copytree(street, tmp_path / "copy")
    folders.rewrite(copy / "masks", lambda mask: mask, ".tif")
    saved = model.read_bytes()
    assert "Nothing to learn. Images: 0 new, 0 changed, 4 unchanged" in learn(model, copy).stdout
    assert model.read_bytes() == saved
    refused("already learned, in step 1", "learn", model, "--data", copy, "--no-revisit")
    learn(model, copy, "--again")
    assert "Nothing to learn" in learn(model, copy).stdout
    assert torch.equal(head_of(model).counts, 2 * before)


def test_no_revisit_counts_known_images_again_in_that_step_alone(learn, model, tmp_path):
    before = head_of(model).counts.sum()
    grown = folders.write(
        tmp_path / "grown", ["car", "tree"], range(6), ["background", "car", "tree"]
    )
    assert "6 new" in learn(model, grown, "--no-revisit").stdout
    assert head_of(model).counts.sum() == before * 10 / 4
    assert "6 unchanged" in learn(model, grown).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--width 64", "has width 128, which cannot become 64"),
        ("--seed 1", "has seed 0"),
        ("--max-pixels 99999", "start a new model (see --max-pixels)"),
        ("--min-pixels 99999", "start a new model (see --min-pixels)"),
        ("--min-pixels 560", "width times height"),
        ("--min-pixels 9999999999", "width times height"),
        ("--min-pixels 99999 --scale 2", "enlarged by its scale"),
        ("--encoder dinov2_base", "another encoder"),
        ("--balance 2", "balance must be"),
    ],
)
def test_a_flag_that_conflicts_is_one_line_and_harmless(refused, model, scooters, flags, message):
    refused(message, "learn", model, "--data", scooters, *flags.split())


def test_a_broken_folder_is_refused_before_any_learning(segacil, street, tmp_path):
    (street / "masks/2.png").unlink()
    (street / "images/3.png").write_bytes(b"")
    result = segacil("learn", tmp_path / "new/model", "--data", street)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "2.png is missing" in result.stderr
    assert f"(and 1 more in {street}) (see `segacil check`)" in result.stderr
    assert not (tmp_path / "new").exists()
    listing = segacil("check", street)
    assert (listing.returncode, listing.stdout.count("problem: ")) == (1, 2)
    assert f"{2 * 4 * 16 * 16:,}" in listing.stdout  # the pixels of a class in the two good images


def test_check_reads_both_splits(segacil, shapes):
    result = segacil("check", shapes)
    assert result.returncode == 0
    assert all(part in result.stdout for part in ("train.txt", "val.txt", "hexagon", "No problems"))


def test_a_class_in_backgrounds_place_is_refused(refused, model, scooters):
    (scooters / "classes.txt").write_text("car\nscooter")
    refused("where background belongs", "learn", model, "--data", scooters)


def test_revisit_stays_on_and_guesses_nothing(learn, tmp_path):
    learn(tmp_path / "joint", folders.write(tmp_path / "both", ["car", "sign"]))
    learn(tmp_path / "steps", folders.write(tmp_path / "cars", ["car"]), "--revisit")
    learn(tmp_path / "steps", folders.write(tmp_path / "signs", ["sign"], ids=[255]))
    assert same(sums(head_of(tmp_path / "joint")), sums(head_of(tmp_path / "steps")))
    before = head_of(tmp_path / "steps").counts
    learn(tmp_path / "steps", folders.write(tmp_path / "more", ["sign"], [7]))
    assert head_of(tmp_path / "steps").counts[1] == before[1]


def test_a_second_learn_waits_and_builds_on_the_first(
    segacil, learn, model, scooters, tmp_path, monkeypatch
):
    finished = shutil.copy(model, tmp_path / "finished")
    learn(finished, folders.write(tmp_path / "signs", ["sign"]))
    holding, waiting = threading.Event(), threading.Event()

    def first_learn():
        with model_file.holding(model, Progress()):
            holding.set()
            waiting.wait(60)
            finished.replace(model)

    threading.Thread(target=first_learn).start()
    holding.wait()
    monkeypatch.setattr(
        "segacil_ext.cli.output.note", lambda message: "Waiting" in message and waiting.set()
    )
    learn(model, scooters)
    assert [step["classes"] for step in described(segacil, model)["steps"][1:]] == [
        ["sign"],
        ["scooter"],
    ]


def test_names_stay_text(segacil, learn, street, tmp_path):
    (street / "classes.txt").write_text("background\n[/red]:dog:\n\x1b[2Jé猫", encoding="utf-8")
    assert "[/red]:dog:, \\x1b[2Jé猫" in learn(tmp_path / "m", street).stdout
    assert described(segacil, tmp_path / "m")["classes"][2]["name"] == "\x1b[2Jé猫"
    assert (
        segacil("predict", tmp_path / "m", street / "images", "--out", tmp_path / "o").returncode
        == 0
    )
