"""Each layout gives what the plain folder gives."""

import base64
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

from segacil_ext.labels.palette import palette
from tests.folders import CELL, digest, inspected, rewrite, write
from tests.support import shared

NAMES = ["background", "car", "tree"]


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "data", NAMES[1:])


def take_masks(root):
    """Removes the masks and the class list, and returns the masks by their image's name."""
    masks = {path.name: np.array(Image.open(path)) for path in sorted((root / "masks").iterdir())}
    shutil.rmtree(root / "masks")
    (root / "classes.txt").unlink()
    return masks


def squares(mask):
    corners = ((y, x) for y in range(0, 48, CELL) for x in range(0, 64, CELL))
    return [(int(mask[y, x]), x, y) for y, x in corners if mask[y, x]]


def outline(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side]]


def test_cvats_voc_export(root):
    clean, colours = digest(root), [(0, 0, 0), (250, 50, 83), (51, 221, 255)]
    rewrite(root / "masks", lambda mask: palette(colours)[mask])
    (root / "images").rename(root / "JPEGImages")
    (root / "masks").rename(root / "SegmentationClass")
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    (root / "ImageSets/Segmentation/default.txt").write_text("0\n1\n2\n3\n")
    (root / "classes.txt").unlink()
    (root / "labelmap.txt").write_text("background:0,0,0::\ntree:51,221,255::\ncar:250,50,83::")
    assert digest(root) == clean


@pytest.mark.parametrize("masks", ["SegmentationClass", "SegmentationClassPNG"])
def test_labelmes_voc_export(root, masks):
    clean = digest(root)
    (root / "images").rename(root / "JPEGImages")
    (root / "masks").rename(root / masks)
    (root / "classes.txt").unlink()
    (root / "class_names.txt").write_text("_background_\ncar\ntree")
    assert digest(root) == clean


def test_ade20k(root):
    clean = digest(root)
    for old, new in (("images", "images"), ("masks", "annotations")):
        (root / "ADEChallengeData2016" / new).mkdir(parents=True)
        (root / old).rename(root / "ADEChallengeData2016" / new / "training")
    info = "Idx\tRatio\tTrain\tVal\tName\n1\t0.1\t4\t0\tcar, auto\n2\t0.1\t4\t0\ttree\n"
    (root / "ADEChallengeData2016/objectInfo150.txt").write_text(info)
    assert digest(root) == clean
    with pytest.raises(FileNotFoundError, match="no val split"):
        inspected(root, "val")
    (root / "ADEChallengeData2016/objectInfo150.txt").write_text(info.replace("0.1\t", "", 1))
    with pytest.raises(ValueError, match="must have the columns"):
        inspected(root)


def runs(region):
    flat = np.r_[False, region.T.ravel()]
    return np.diff([0, *np.flatnonzero(flat[1:] != flat[:-1]), region.size]).tolist()


SEGMENTATIONS = {
    "polygons": lambda r: [sum(outline(x, y, CELL), []) for _, x, y in squares(r)],  # noqa: RUF017
    "RLE": lambda r: {"size": r.shape, "counts": runs(r)},
    "compressed RLE": lambda r: {
        "size": r.shape,
        "counts": rle.encode(np.asfortranarray(r))["counts"].decode(),
    },
}


def coco(root, form="RLE"):
    masks = take_masks(root)
    return {
        "categories": [{"id": 90, "name": "tree"}, {"id": 0, "name": "car"}],
        "images": [{"id": n, "file_name": n, "height": "48", "width": 64.0} for n in masks],
        "annotations": [
            {"image_id": n, "category_id": own, "segmentation": SEGMENTATIONS[form](mask == label)}
            for n, mask in masks.items()
            for own, label in ((0, 1), (90, 2))
        ],
    }


@pytest.mark.parametrize("form", SEGMENTATIONS)
def test_coco(root, form):
    clean = digest(root)
    (root / "labels.json").write_text(json.dumps(coco(root, form)), encoding="utf-8-sig")
    assert digest(root) == digest(root / "labels.json") == clean


def test_cocos_own_folders_and_splits(root):
    clean, document = digest(root), coco(root)
    (root / "annotations").mkdir()
    (root / "images").rename(root / "train2017")
    (root / "annotations/instances_train2017.json").write_text(json.dumps(document))
    (root / "annotations/instances_val2017.json").write_text('{"categories": []}')
    assert digest(root) == clean


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d["annotations"][0].pop("segmentation"), "no segmentation"),
        (lambda d: d["annotations"][0]["segmentation"]["counts"].pop(), "image's size"),
        (lambda d: d["annotations"][0].update(category_id=5), "category_id 5 is used but not"),
        (lambda d: d["images"][0].update(file_name="gone.jpg"), "gone.jpg is missing"),
        (lambda d: d["images"][0].update(width=65), "65 × 48"),
        (lambda d: d["images"][0].update(width="n/a"), "size is given as 'n/a'"),
        (lambda d: d["categories"][0].update(name=None), "a class with no name"),
        (lambda d: d.pop("images"), "lacks 'images'"),
    ],
)
def test_broken_coco_is_named(root, spoil, message):
    spoil(document := coco(root))
    (root / "labels.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"labels.json.*{message}"):
        inspected(root)[1].raise_first_problem(root)


def shape(label, kind, points):
    return {"label": label, "shape_type": kind, "points": points}


@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.parametrize("kind", ["polygon", "rectangle"])
def test_labelme(root, kind, embedded):
    def strips(mask):
        mask[:3], mask[45:] = 255, 0
        return mask

    rewrite(root / "masks", strips)
    clean = digest(root)
    for name, mask in take_masks(root).items():
        cells = squares(np.roll(mask, -8, 0))
        corners = slice(None) if kind == "polygon" else slice(None, None, 2)
        shapes = [shape(NAMES[c], kind, outline(x, y, CELL - 1)[corners]) for c, x, y in cells]
        shapes += [
            shape("__ignore__", "rectangle", [[63, 2], [0, 0]]),
            shape("_background_", "rectangle", [[0, 45], [63, 47]]),
        ]
        image, document = root / "images" / name, {"imagePath": f"images\\{name}", "shapes": shapes}
        if embedded:
            document["imageData"] = base64.b64encode(image.read_bytes()).decode()
            image.unlink()
        (root / f"{name[0]}.json").write_text(json.dumps(document))
    assert digest(root) == clean
    assert len(inspected(root)[0].dataset.classes.names) == 3


def test_labelmes_other_shapes_have_their_areas(root):
    take_masks(root)
    Image.fromarray(np.eye(5, dtype=bool)).save(patch := root / ".patch.png")
    shapes = [
        shape("disc", "circle", [[15, 15], [25, 15]]),
        shape("line", "line", [[10, 40], [29, 40]]),
        {
            **shape("patch", "mask", [[50, 5], [54, 9]]),
            "mask": base64.b64encode(patch.read_bytes()).decode(),
        },
    ]
    (root / "0.json").write_text(json.dumps({"imagePath": "images/0.png", "shapes": shapes}))
    survey, findings = inspected(root)
    assert [survey.pixels(label) for label in (1, 2, 3)] == [pytest.approx(330, abs=20), 200, 5]
    assert "3 images have no JSON" in findings.warnings[0]


def test_the_real_labelme_sample_agrees_with_labelmes_own_masks():
    expected = shared("labelme-sample/expected-masks")
    theirs = np.array([*(expected / "class_names.txt").read_text().splitlines(), *["void"] * 256])
    dataset = inspected(shared("labelme-sample/annotated"))[0].dataset
    ours = np.array(["_background_", *dataset.classes.names[1:], *["void"] * 256])
    assert len(dataset.samples) == 3
    for sample in dataset.samples:
        truth = np.array(Image.open(expected / f"{sample.annotation.stem}.png"))
        assert (ours[sample.read()[1].numpy()] == theirs[truth]).mean() >= 0.99


def test_a_folder_in_no_layout_is_told_the_layouts(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"images/, masks/ and classes\.txt"):
        inspected(tmp_path)
