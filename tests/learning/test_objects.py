"""What a model learns of objects is as exact as the rest."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import segacil_ext as sx
from segacil_ext.head.sums import widen
from segacil_ext.segmenter import combining
from tests import discs
from tests.support import same, sums

BOTH = "cell", "seed"


def new_model(**settings):
    return sx.Segmenter(
        None, sx.AnalyticHead(79, 256, gamma=300, balance=0), objects=True, **settings
    )


def learned(*folders, **settings):
    model = new_model(**settings)
    for folder in folders:
        model.learn(folder)
    return model


def all_sums(model):
    return *sums(model.head), model.object_sums.cross, widen(model.object_sums.sizes, 9)


@pytest.fixture
def parts(tmp_path):
    return [
        discs.write(tmp_path / name, seeds)
        for name, seeds in {"a": [0, 1], "b": [2], "both": [0, 1, 2]}.items()
    ]


def test_steps_merging_and_forgetting_equal_learning_at_once(parts, tmp_path):
    a, b, both = parts
    joint, stepped = learned(both), learned(b, a)
    assert joint.object_sums.cross.any()
    assert same(all_sums(stepped), all_sums(joint))
    merged = combining.merge({"a": learned(a), "b": learned(b)})
    assert same(all_sums(merged), all_sums(joint))
    joint.save(tmp_path / "model")
    (loaded := sx.Segmenter.load(tmp_path / "model")).forget(b / "images")
    assert same(all_sums(loaded), all_sums(learned(a)))
    loaded.forget(a / "images")
    assert (loaded.object_sums, loaded.lore()) == (None, None)


def test_a_step_can_be_subtracted(parts, tmp_path):
    model = learned(parts[0])
    before, had = model.head.learned(), model.object_sums
    model.learn(parts[1])
    combining.save_step(model, before, tmp_path / "step", had)
    combining.subtract(model, tmp_path / "step")
    assert same(all_sums(model), all_sums(learned(parts[0])))


def test_a_mask_whose_objects_alone_are_mended_is_learned_again(parts):
    model, path = learned(parts[0]), parts[0] / "masks/0.png"
    assert model.learn(parts[0]).unchanged == 2
    Image.fromarray(np.array(Image.open(path)).clip(max=500)).save(path)
    assert model.learn(parts[0]).changed == 1
    assert same(all_sums(model), all_sums(learned(parts[0])))


def test_shapes_give_the_objects_that_numbers_do(tmp_path):
    numbers, root = np.zeros(discs.SIZE, np.uint16), discs.write(tmp_path / "masks", [0])
    numbers[10:30, 10:30], numbers[10:30, 30:55] = 7, 900
    Image.fromarray(numbers).save(root / "masks/0.png")
    corners = [[[10, 10], [29, 29]], [[30, 10], [54, 29]]]
    shapes = [{"label": "cell", "shape_type": "rectangle", "points": own} for own in corners]
    numbered = learned(root)
    (root / "images/0.json").write_text(json.dumps({"imagePath": "0.png", "shapes": shapes}))
    assert same(all_sums(learned(root / "images")), all_sums(numbered))
    assert numbered.lore().has_touching


def test_a_second_class_on_the_same_images_and_a_join_stay_exact(tmp_path):
    cells, seeds = (discs.write(tmp_path / name, range(3), name, BOTH) for name in BOTH)
    model, other = learned(cells, seeds), learned(seeds, cells)
    assert torch.equal(model.object_sums.cross, other.object_sums.cross)
    assert model.object_sums.sizes[:-1].sum(0).tolist() == [0, 10, 8]
    model.rename("seed", "cell", join=True)
    model.forget([cells / "images/0.png", cells / "images/1.png"])
    alone = learned(*(discs.write(tmp_path / "last" / name, [2], name, BOTH) for name in BOTH))
    alone.rename("seed", "cell", join=True)
    assert same(all_sums(model), all_sums(alone))


def test_a_later_step_brings_a_new_class_of_object_and_no_class_of_its_own(tmp_path):
    model = learned(
        discs.write(tmp_path / "a", range(4), "cell", BOTH),
        discs.write(tmp_path / "b", range(4, 8), "seed", BOTH),
    )
    image, numbers, named = discs.scene(20, BOTH)
    found = model.predict_objects(image)
    assert (model.class_names, len(model.predict_proba(image))) == (["background", *BOTH], 3)
    assert sorted(row["class"] for row in found.table) == sorted(named[1:])
    assert ((found.numbers > 0).numpy() == (numbers > 0)).mean() > 0.97


def test_batches_teach_connected_regions_and_touching_ones_are_then_split_by_shape():
    down, across = np.indices(discs.SIZE)
    blots = [np.hypot(down - 40, across - x) < 12 for x in (30, 51, 95)]
    images = [
        torch.tensor(60 + 150 * np.uint8([mask] * 3))
        for mask in (blots[0] | blots[2], np.any(blots, 0))
    ]
    model = new_model(class_names=["background", "blot"])
    sx.fit_step(model, images[:1], [(images[0][0] > 99).long()])
    assert not model.lore().has_touching
    assert len(model.predict_objects(images[1]).table) == 3
    assert not model.predict_objects(images[1], min_area=1000).table
