import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

import segacil_ext as sx
from tests import folders


def picture(seed, size=(64, 48)):
    image, truth = folders.scene(seed, ["background", "car", "tree"])
    return Image.fromarray(image).resize(size), np.array(Image.fromarray(truth).resize(size, 0))


@pytest.mark.parametrize("size", [(64, 48), (1, 1), (3000, 2), (2500, 1500)])
def test_a_mask_has_the_images_size_and_the_models_classes(segacil, model, tmp_path, size):
    image, truth = picture(9, size)
    image.save(tmp_path / "a.b é.bmp")
    result = segacil("predict", model, tmp_path / "a.b é.bmp", "--out", tmp_path / "out")
    assert (result.returncode, result.stderr) == (0, "")
    mask, loaded = Image.open(tmp_path / "out/a.b é.png"), sx.Segmenter.load(model)
    assert (mask.mode, mask.size, mask.getpalette()[3:6]) == ("P", size, [128, 0, 0])
    assert np.array_equal(mask, loaded.predict(image))
    assert min(size) < 48 or (np.array(mask) == truth).mean() > 0.9


def test_an_overlay_is_tinted_and_its_legend_has_the_colours(segacil, model, tmp_path):
    image, truth = picture(9, (320, 240))
    image.save(tmp_path / "a.png")
    segacil("predict", model, tmp_path / "a.png", "--out", tmp_path / "out")
    overlay = np.array(Image.open(tmp_path / "out/overlays/a.jpg")).astype(int)
    change = np.abs(overlay[:240] - np.array(image)).sum(2)
    assert np.median(change[truth == 0]) < 20 < np.median(change[truth == 1])
    for colour in ((128, 0, 0), (0, 128, 0)):
        assert (np.abs(overlay[240:] - colour).max(2) < 25).sum() > 50


def test_images_with_one_stem_get_a_mask_each(segacil, model, tmp_path):
    names = ["x/a.png", "x/A.jpg", "y/a.png", "y/a-png.png", "y/sub/a.png"]
    for seed, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture(seed, (50 + seed, 40))[0].save(tmp_path / name)
    result = segacil(
        "predict",
        model,
        tmp_path / "x",
        tmp_path / "y",
        tmp_path / "x/a.png",
        "--out",
        tmp_path / "out",
        "--no-overlays",
    )
    widths = {
        str(p.relative_to(tmp_path / "out")): Image.open(p).width
        for p in (tmp_path / "out").rglob("*.png")
    }
    assert widths == {
        "a-png-2.png": 50,
        "A-jpg.png": 51,
        "a-png-3.png": 52,
        "a-png.png": 53,
        "sub/a.png": 54,
    }
    assert "A-jpg.png" in result.stderr


@pytest.mark.parametrize(
    ("out", "message"), [("images", "is an input"), ("masks", "is no earlier output")]
)
def test_no_file_of_the_users_is_overwritten(segacil, model, street, out, message):
    before = folders.digest(street)
    result = segacil("predict", model, street / "images", "--out", street / out)
    assert (result.returncode, message in result.stderr) == (1, True)
    assert folders.digest(street) == before


def test_earlier_predictions_are_replaced_and_are_no_inputs(segacil, model, street):
    for _ in range(2):
        result = segacil("predict", model, street / "images", "--out", street / "images/out")
        assert "Wrote 4 masks" in result.stdout


def test_a_broken_image_is_reported_and_the_rest_are_done(segacil, model, street, tmp_path):
    (street / "images/1.png").write_text("no")
    result = segacil("predict", model, street / "images", "--out", tmp_path / "out")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "1.png is truncated" in result.stderr
    assert sorted(path.name for path in (tmp_path / "out").glob("*.png")) == [
        "0.png",
        "2.png",
        "3.png",
    ]


def test_a_second_folder_with_the_same_names_adds_to_the_first(segacil, model, tmp_path):
    for plate, width in (("plate1", 50), ("plate2", 60)):
        (tmp_path / plate).mkdir()
        picture(1, (width, 40))[0].save(tmp_path / plate / "0.png")
        result = segacil("predict", model, tmp_path / plate, "--out", out := tmp_path / "out")
    assert f"its mask is {out}/plate2/0.png" in result.stderr
    assert [Image.open(out / name).width for name in ("0.png", "plate2/0.png")] == [50, 60]
    names = [line.split(",")[0] for line in (out / "areas.csv").read_text().splitlines()]
    assert names == ["image", *["0.png"] * 3, *["plate2/0.png"] * 3]


def test_a_stack_with_a_damaged_slice_leaves_nothing_and_is_not_counted(segacil, model, street):
    path, out = street / "images/s.tif", street / "out"
    tifffile.imwrite(path, np.array([picture(n)[0] for n in range(5)]), compression="zlib")
    with tifffile.TiffFile(path) as file, path.open("r+b") as stored:
        stored.seek(file.pages[3].dataoffsets[0])
        stored.write(bytes(64))
    result = segacil("predict", model, path, street / "images/0.png", "--out", out)
    assert (result.returncode, "s.tif is truncated" in result.stderr) == (1, True)
    assert "Wrote 1 mask " in result.stdout
    assert {p.name for p in out.rglob("[!.]*")} == {"0.png", "overlays", "0.jpg", "areas.csv"}
    assert "s.tif" not in (out / "areas.csv").read_text()


def test_evaluate_scores_the_masks_that_predict_writes(segacil, model, street, tmp_path):
    segacil("predict", model, street / "images", "--out", tmp_path / "out")
    truth, predicted = (
        np.array([Image.open(folder / f"{n}.png") for n in range(4)])
        for folder in (street / "masks", tmp_path / "out")
    )
    iou = [
        100 * ((truth == c) & (predicted == c)).sum() / ((truth == c) | (predicted == c)).sum()
        for c in range(3)
    ]
    command = "evaluate", model, "--data", street, "--no-hold-out"
    scores = json.loads(segacil(*command, "--json").stdout)
    assert list(scores["iou"].values()) == pytest.approx(iou)
    assert f"mIoU {np.mean(iou):.2f}" in segacil(*command).stdout

    shutil.rmtree(street / "masks")
    shutil.rmtree(tmp_path / "out/overlays")
    (tmp_path / "out").rename(street / "masks")  # predictions are masks that can be learned
    assert json.loads(segacil(*command, "--json").stdout)["miou"]["all"] == 100


@pytest.mark.parametrize(
    ("listed", "shown", "ignored"),
    [
        (["car", "tree"], ["background", "car"], []),  # in neither truth nor prediction
        (["car"], ["background", "car", "tree"], []),  # the folder calls trees background
        (["sign", "car"], ["background", "car", "sign"], ["sign"]),
    ],
)
def test_a_class_that_cannot_be_scored_is_left_out(
    segacil, model, tmp_path, listed, shown, ignored
):
    data = folders.write(tmp_path / "test", listed, [7], shown)
    scores = json.loads(segacil("evaluate", model, "--data", data, "--json").stdout)
    assert (scores["iou"]["tree"], scores["ignored_classes"]) == (None, ignored)
    assert scores["miou"]["all"] == (scores["iou"]["background"] + scores["iou"]["car"]) / 2 > 80
