"""Other tools' exports give what the plain folder gives."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from segacil_ext.labels.dataset import NoSuchSplitError
from tests.folders import CELL, digest, inspected, rewrite, write
from tests.labels.test_layouts import NAMES, coco, outline, shape, squares, take_masks


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "data", NAMES[1:])


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


@pytest.mark.parametrize(
    "ending", ["_mask", "-mask", "_segmentation", "_L", "_Simple Segmentation", ".png_mask"]
)
def test_a_masks_name_may_have_an_ending(root, ending):
    clean = digest(root)
    for path in list((root / "masks").iterdir()):
        path.rename(path.with_stem(path.stem + ending))
    assert digest(root) == clean


@pytest.mark.parametrize("lists", [["."], ["train", "test"]])
def test_splits_that_each_hold_images_and_masks(tmp_path, lists):
    clean = [
        digest(write(tmp_path / name, NAMES[1:], [n])) for n, name in enumerate(["train", "test"])
    ]
    for name in ("train", "test"):
        (tmp_path / name / "classes.txt").unlink()
    for name in lists:
        (tmp_path / name / "classes.txt").write_text("\n".join(NAMES))
    assert [digest(tmp_path), digest(tmp_path, "val")] == clean
    assert digest(tmp_path, "test") == digest(tmp_path / "test") == clean[1]


def test_roboflows_masks(root):
    clean = digest(root)
    for path in sorted((root / "images").iterdir()):
        move(path, root / f"valid/{path.stem}_png.rf.0f.png")
        move(root / "masks" / path.name, root / f"valid/{path.stem}_png.rf.0f_mask.png")
    take_masks(root)
    (root / "valid/_classes.csv").write_text("Pixel Value, Class\n0, background\n1, car\n2, tree")
    assert digest(root, "val") == clean
    with pytest.raises(NoSuchSplitError):
        inspected(root)


@pytest.mark.parametrize(
    ("kind", "ids"), [("labelIds", [7, 26, 4]), ("labelTrainIds", [0, 13, 255])]
)
def test_cityscapes(root, kind, ids):
    counts = [inspected(root)[0].pixels(label) for label in range(3)]
    rewrite(root / "masks", lambda mask: np.array(ids, np.uint8)[mask])
    for n in range(4):
        move(root / f"images/{n}.png", root / f"leftImg8bit/train/ulm/ulm_{n}_leftImg8bit.png")
        move(root / f"masks/{n}.png", root / f"gtFine/train/ulm/ulm_{n}_gtFine_{kind}.png")
    survey = inspected(root)[0]
    assert survey.totals() == {"pixels": {"road": counts[0], "car": counts[1]}, "void": counts[2]}
    assert len(survey.dataset.classes.names) == 19


@pytest.mark.parametrize(
    "line", ["{}", "{}.png", "{0}.jpg {0}.png", "/JPEGImages/{0}.jpg /SegmentationClassAug/{0}.png"]
)
def test_voc_with_only_sbds_masks_among_the_augmented_ones(root, line):
    clean = digest(root)
    move(root / "images", root / "JPEGImages")
    move(root / "masks", root / "SegmentationClass")
    move(root / "SegmentationClass/1.png", root / "SegmentationClassAug/1.png")
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    (root / "ImageSets/Segmentation/trainaug.txt").write_text("\n".join(map(line.format, range(4))))
    assert digest(root) == clean


def yolo(root, images="images/train", encoding="utf-8"):
    labels = root / images.replace("images", "labels")
    labels.mkdir(parents=True)
    for name, mask in take_masks(root).items():
        move(root / "images" / name, root / images / name)
        lines = (
            " ".join(map(str, [label - 1, *(np.array(outline(x, y, CELL)) / (64, 48)).ravel()]))
            for label, x, y in squares(mask)
        )
        (labels / name).with_suffix(".txt").write_text("\r\n".join(lines), encoding)
    return labels


@pytest.mark.parametrize(
    ("images", "text", "encoding"),
    [
        ("images/train", "train: images/train\nnames: [car, tree]", "utf-8"),
        (
            "images/train",
            "path: C:/x\ntrain: [images\\train]\nnames:\n  1: tree\n  0: car",
            "utf-16",
        ),
        ("train/images", "train: ../train/images\r\nnames: ['car', 'tree']", "utf-8-sig"),
    ],
)
def test_yolos_polygons(root, images, text, encoding):
    clean = digest(root)
    yolo(root, images, encoding)
    (root / "data.yaml").write_text(text, encoding)
    assert digest(root) == digest(root / "data.yaml") == clean


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 .5 .5 .1 .1", "is a box"),
        ("7 0 0 1 0 1 1", "class 7 has no name"),
        ("0 0 0 40 0 40 40", "fractions"),
    ],
)
def test_a_broken_yolo_line_is_named(root, line, message):
    (yolo(root) / "1.txt").write_text(line)
    (root / "data.yaml").write_text("train: images/train\nnames: [no, 1.10]")
    survey, findings = inspected(root)
    assert survey.dataset.classes.names == ["background", "no", "1.10"]
    assert "1.txt, line 1" in findings.problems[0]
    assert message in findings.problems[0]


@pytest.mark.parametrize("server", ["..\\..\\media\\upload\\4\\", "/data/local-files/?d=set%2F"])
def test_label_studios_coco(root, server):
    clean, document = digest(root), coco(root)
    for image in document["images"]:
        image["file_name"] = server + image["file_name"]
    (root / "result.json").write_text(json.dumps(document))
    assert digest(root) == clean


def test_a_crowd_is_void_and_a_lone_training_file_is_no_val(root):
    trees, document = inspected(root)[0].pixels(2), coco(root)
    for annotation in document["annotations"]:
        annotation["iscrowd"] = int(annotation["category_id"] == 90)
    (root / "instances_train.json").write_text(json.dumps(document))
    survey, findings = inspected(root)
    assert (survey.pixels(255), "4 annotations have iscrowd" in findings.warnings[0]) == (
        trees,
        True,
    )
    with pytest.raises(NoSuchSplitError):
        inspected(root, "val")


def test_cvats_brush_masks_are_no_crowds(root):
    clean, document = digest(root), coco(root)
    for annotation in document["annotations"]:
        annotation |= {
            "iscrowd": annotation["category_id"] == 90,
            "attributes": {"occluded": False},
        }
    (root / "instances.json").write_text(json.dumps(document))
    assert digest(root) == clean


def test_labelmes_list_needs_no_background(root):
    shutil.rmtree(root / "masks")
    (root / "classes.txt").write_text("cat\ndog")
    Image.new("RGB", (9, 9)).save(root / "a.png")
    shapes = [shape("cat", "rectangle", [[0, 0], [2, 2]])]
    (root / "a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.png"}))
    assert inspected(root)[0].totals()["pixels"] == {"background": 72, "cat": 9}
