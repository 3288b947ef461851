"""What the commands draw inside a labelled folder changes nothing of what it teaches."""

import json

import pytest

from tests import folders
from tests.labels.test_exports import move, yolo
from tests.labels.test_layouts import outline, shape, take_masks


def plain(root):
    folders.rewrite(root / "images", lambda image: image, ".bmp")
    return root / "images"


def voc(root):
    images = plain(root).rename(root / "JPEGImages")
    move(root / "masks", root / "SegmentationClass")
    return images


def cityscapes(root):
    folders.rewrite(root / "masks", lambda mask: mask + 7)
    for n, path in enumerate(sorted(plain(root).iterdir())):
        move(path, root / f"leftImg8bit/train/ulm/ulm_{n}_leftImg8bit.bmp")
        move(root / f"masks/{n}.png", root / f"gtFine/train/ulm/ulm_{n}_gtFine_labelIds.png")
    return root / "leftImg8bit/train"


def roboflow(root):
    for path in list(plain(root).iterdir()):
        move(path, root / "train" / path.name)
        move(root / f"masks/{path.stem}.png", root / f"train/{path.stem}_mask.png")
    take_masks(root)
    (root / "train/_classes.csv").write_text("Pixel Value, Class\n0, background\n1, car\n2, tree")
    return root / "train"


def polygons(root):
    yolo(root)
    folders.rewrite(root / "images/train", lambda image: image, ".bmp")
    (root / "data.yaml").write_text("train: images/train\nnames: [car, tree]")
    return root / "images/train"


def labelme(root):
    take_masks(root)
    for path in list(plain(root).iterdir()):
        document = {"imagePath": path.name, "shapes": [shape("car", "polygon", outline(0, 0, 9))]}
        path.with_suffix(".json").write_text(json.dumps(document))
    return root / "images"


@pytest.mark.parametrize("below", [".", "predicted"])
@pytest.mark.parametrize("layout", [plain, voc, cityscapes, roboflow, polygons, labelme])
def test_predictions_and_a_sheet_among_the_images(segacil, model, street, layout, below):
    def reading():
        survey, findings = folders.inspected(street)
        return survey.digest, findings.problems, findings.warnings

    images = layout(street)
    before, out = reading(), images / below
    assert not before[1]
    for _ in range(2):
        flags = "--out", out, "--confidence"
        assert segacil("predict", model, *images.rglob("*.bmp"), *flags).returncode == 0
        assert segacil("check", street, "--sheet", out / "sheet.jpg").returncode == 0
    assert reading() == before


def test_forget_passes_over_predictions(segacil, model, street):
    segacil("predict", model, street / "images", "--out", street / "images/out")
    assert "4 images" in segacil("forget", model, street / "images").stdout
