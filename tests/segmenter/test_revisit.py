import copy
import zlib

import pytest
import torch

import segacil_ext as sx
from tests import folders
from tests.support import Patches, same, sums, unchanged


def scenes(*seeds):
    images, masks = zip(*map(folders.scene, seeds), strict=True)
    masks = torch.stack([torch.from_numpy(mask) for mask in masks])
    masks[:, :4] = 255
    return torch.stack([torch.from_numpy(image).permute(2, 0, 1) for image in images]), masks


def only(masks, *classes):
    return masks * torch.isin(masks, torch.tensor([*classes, 255]))


@pytest.fixture
def model():
    return sx.Segmenter(Patches(), sx.AnalyticHead(12, 64), folders.LOOKS, revisit=True)


def test_images_that_come_back_end_as_if_learned_once_with_all_their_labels(model, tmp_path):
    joint, (images, masks) = copy.deepcopy(model), scenes(0, 1, 1, 2)  # one of them twice
    sx.fit_step(joint, images, masks)
    assert sx.fit_step(model, images[:3], only(masks[:3], 1)).rows == 3 * 11 * 16
    model.save(tmp_path / "model")
    model = sx.Segmenter.load(tmp_path / "model", encoder=Patches())
    assert sx.fit_step(model, images / 255, only(masks, 2, 4), method="woodbury").rows == 11 * 16
    sx.fit_step(model, images, only(masks, 1, 3))  # repeats a class, unchanged
    assert same((*sums(joint.head), joint.head.weight), (*sums(model.head), model.head.weight))
    assert model.history.images_of(model.class_names) == [4] * 5


def test_a_new_mark_over_an_old_class_moves_the_pixels_from_that_class(model):
    joint, (images, masks) = copy.deepcopy(model), scenes(0)
    sx.fit_step(model, images, masks.clamp(max=1).masked_fill(masks == 255, 255))
    sx.fit_step(model, images, only(masks, 2, 3, 4))
    sx.fit_step(joint, images, masks)
    assert same(sums(joint.head), sums(model.head))


def test_a_class_that_comes_again_replaces_its_earlier_marks(model):
    joint, (images, masks) = copy.deepcopy(model), scenes(0, 1)
    sx.fit_step(model, images, only(masks, 1, 2).masked_fill(masks == 3, 1))
    sx.fit_step(model, images, only(masks, 1))
    sx.fit_step(joint, images, only(masks, 1, 2))
    assert same(sums(joint.head), sums(model.head))


def test_images_are_not_revisited_once_the_head_was_changed_outside(model):
    images, masks = scenes(0)
    sx.fit_step(model, images, only(masks, 1))
    sx.fit_step(model.head, torch.ones(1, 12), torch.tensor([0]))
    with unchanged(model.head), pytest.raises(ValueError, match="earlier labels are unknown"):
        sx.fit_step(model, images, only(masks, 2))


def test_a_visit_does_not_open_without_its_image(model):
    sx.fit_step(model, *scenes(0))
    ((_, visit, *_),) = model.history.steps[0].entries
    assert len(visit) < 200
    with pytest.raises(zlib.error):
        zlib.decompress(visit)
