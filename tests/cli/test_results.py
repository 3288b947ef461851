"""What `predict` and `evaluate` give besides masks and IoU."""

import csv
import json
import shlex
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn import metrics

import segacil_ext as sx
from segacil_ext.cli import scores
from tests import folders

NAMES = ["background", "car", "tree"]


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def predict(segacil, model, tmp_path):
    def run(*arguments):
        result = segacil("predict", model, *arguments, "--out", tmp_path / "out")
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_the_areas_are_those_of_the_masks(predict, street, tmp_path):
    predict(street / "images", "--pixel-size", 0.25)
    rows = table(tmp_path / "out/areas.csv")
    assert list(rows[0]) == ["image", "class", "pixels", "fraction", "area", "unit"]
    assert [(r["image"], r["class"]) for r in rows] == [
        (f"{n}.png", c) for n in range(4) for c in NAMES
    ]
    for row in rows:
        own = np.array(Image.open(tmp_path / "out" / row["image"])) == NAMES.index(row["class"])
        assert (int(row["pixels"]), float(row["area"])) == (own.sum(), own.sum() / 16)
        assert float(row["fraction"]) == pytest.approx(own.mean())


def test_a_table_grows_by_new_images_and_has_each_once(predict, street, tmp_path):
    for number in (0, 1, 0):
        predict(street / f"images/{number}.png")
    rows = table(tmp_path / "out/areas.csv")
    assert [row["image"] for row in rows] == ["1.png"] * 3 + ["0.png"] * 3
    assert "area" not in rows[0]


def test_images_of_one_name_are_told_apart_by_their_paths(predict, street, tmp_path):
    other = shutil.copytree(street / "images", tmp_path / "other")
    predict(street / "images/0.png", other / "0.png", other / "1.png")
    images = {row["image"] for row in table(tmp_path / "out/areas.csv")}
    assert images == {str(street / "images/0.png"), str(other / "0.png"), "1.png"}


@pytest.mark.parametrize("earlier", [False, True])
def test_a_table_that_the_user_has_made_or_changed_stays(predict, street, tmp_path, earlier):
    predict(street / "images") if earlier else (tmp_path / "out").mkdir()
    with (path := tmp_path / "out/areas.csv").open("a") as file:
        file.write("my own notes\n")
    before = path.read_bytes()
    for _ in range(2):
        assert "the areas are in areas-2.csv" in predict(street / "images").stderr
    assert (path.read_bytes(), len(table(path.with_name("areas-2.csv")))) == (before, 12)


def test_names_stay_text_in_the_table(segacil, predict, model, street, tmp_path):
    segacil("rename", model, "car", "=1+1")
    segacil("rename", model, "tree", 'é, "猫"\nb')
    image = (street / "images/0.png").rename(tmp_path / "@sum(a1).png")
    for _ in range(2):
        predict(image)
    assert [(row["image"], row["class"]) for row in table(tmp_path / "out/areas.csv")] == [
        ("'@sum(a1).png", name) for name in ("background", "'=1+1", 'é, "猫"\nb')
    ]


@pytest.mark.parametrize("size", ["0", "-1", "nan"])
def test_a_pixel_has_a_size(refused, model, street, tmp_path, size):
    arguments = model, street / "images", "--out", tmp_path / "out"
    refused("the pixel size must be above 0", "predict", *arguments, "--pixel-size", size)


def test_a_map_of_confidence_is_the_largest_probability(predict, model, street, tmp_path):
    for _ in range(2):
        predict(street / "images", "--confidence")
    loaded, image = sx.Segmenter.load(model), street / "images/2.png"
    loaded.class_names.append("not learned")
    probabilities, mask = loaded.predict_proba(image), loaded.predict(image)
    assert probabilities.shape == (4, 48, 64)
    assert not probabilities[3].any()
    torch.testing.assert_close(probabilities.sum(0), torch.ones(48, 64))
    torch.testing.assert_close(probabilities.gather(0, mask[None])[0], probabilities.amax(0))
    levels = np.array(Image.open(tmp_path / "out/confidence/2.png"))
    assert np.abs(levels - 255 * probabilities.amax(0).numpy()).max() <= 0.501
    wrong = mask.numpy() != np.array(Image.open(street / "masks/2.png"))
    assert metrics.roc_auc_score(wrong.ravel(), 255 - levels.ravel()) > 0.9


def test_a_map_never_takes_the_place_of_a_mask(refused, model, street, tmp_path):
    shutil.copytree(street / "images", tmp_path / "copy").rename(street / "images/confidence")
    arguments = model, street / "images", "--out", tmp_path / "out"
    refused("both a mask and a map", "predict", *arguments, "--confidence")


def test_evaluate_agrees_with_scikit_learn_and_finds_the_wrong_mask(segacil, model, tmp_path):
    data, loaded = (
        folders.write(tmp_path / "test", NAMES[1:], range(20, 28), NAMES),
        sx.Segmenter.load(model),
    )
    Image.open(data / "masks/23.png").rotate(180).save(data / "masks/23.png")
    Image.new("L", (64, 48), 255).save(data / "masks/27.png")  # all void, so it has no score
    truth = np.ravel([Image.open(data / f"masks/{n}.png") for n in range(20, 27)])
    predicted = np.ravel([loaded.predict(data / f"images/{n}.png") for n in range(20, 27)])

    result = json.loads(segacil("evaluate", model, "--data", data, "--json").stdout)
    expected = metrics.precision_recall_fscore_support(truth, predicted)
    for measure, values in zip(("precision", "recall", "dice"), expected, strict=False):
        assert result[measure] == pytest.approx(dict(zip(NAMES, 100 * values, strict=True)))
    matrix = metrics.confusion_matrix(truth, predicted).tolist()
    assert result["confusion"] == {"classes": NAMES, "pixels": matrix}
    first, *others = result["worst_images"]
    assert (first["image"], len(others)) == (str(data / "images/23.png"), 4)
    assert first["miou"] < 60 < min(one["miou"] for one in others)


@pytest.mark.parametrize(("widest", "title"), [(3, "was predicted as"), (2, "largest confusions")])
def test_evaluate_prints_a_matrix_only_where_it_fits(
    segacil, model, street, monkeypatch, widest, title
):
    monkeypatch.setattr(scores, "_WIDEST_MATRIX", widest)
    printed = segacil("evaluate", model, "--data", street).stdout
    assert all(part in printed for part in ("Dice", title, "The worst images"))


def test_learn_names_the_command_that_gives_a_held_out_score(segacil, learn, street, tmp_path):
    folders.rewrite(
        street / "masks",
        lambda mask: np.where(np.arange(64) % 16 == 8, mask + 1, 0).astype(np.uint8),
    )
    result = learn(model := tmp_path / "my model", street, "--unlabelled", 0)
    assert "Chose pixels, since the masks are mostly unlabelled" in result.stderr
    saved, (_, command) = model.read_bytes(), result.stdout.split("For a held-out score: segacil")
    shown = segacil(*shlex.split(command)).stdout
    assert "whole images were held out, in 4 folds" in shown
    assert ("IoU on the strokes" in shown, "mIoU" in shown, "kappa" in shown) == (True, False, True)
    assert "held out" not in segacil(*shlex.split(command), "--no-hold-out").stdout
    assert segacil(*shlex.split(command), "--scale", 0.5).returncode == 0
    assert model.read_bytes() == saved
