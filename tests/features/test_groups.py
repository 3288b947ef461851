"""A GPU takes whole images in groups. Each look at the rows' values makes Python wait for it."""

import pytest
import torch

import segacil_ext as sx
from tests.support import Patches, same, sums


@pytest.fixture
def batch():
    images = torch.randint(256, (9, 3, 16, 24), dtype=torch.uint8)
    return images, images[:, 0] // 100


def taught(encoder, images, masks):
    model = sx.Segmenter(encoder, sx.AnalyticHead(12, 32), ["background", "a", "b"])
    sx.fit_step(model, images[:2], masks[:2] % 2)
    sx.fit_step(model, images[2:], masks[2:] * (masks[2:] == 2))  # with pseudo-labels
    model.forget(images[3:6])
    return model


def test_a_group_gives_what_single_images_do(batch, monkeypatch):
    alone = taught(encoder := Patches(), *batch)
    scores = alone(batch[0])
    monkeypatch.setattr("segacil_ext.features.whole.on_gpu", lambda _: True)
    together = taught(encoder, *batch)
    assert same((*sums(together.head), together(batch[0])), (*sums(alone.head), scores))


def test_more_images_in_a_group_are_not_looked_at_more_often(batch, monkeypatch):
    monkeypatch.setattr("segacil_ext.features.whole.on_gpu", lambda _: True)
    model, looks = taught(Patches(), *batch), []
    checked = model.head.checked
    monkeypatch.setattr(model.head, "checked", lambda rows: looks.append(1) or checked(rows))

    def count(images, masks):
        looks.clear()
        sx.fit_step(model, images, masks)
        model(images)
        return len(looks)

    assert count(*(part[:2] for part in batch)) == count(*batch) == 3


@pytest.mark.parametrize("features", ["cells", "pixels"])
def test_small_images_share_their_batches_of_tiles_and_get_the_same_rows(
    batch, features, monkeypatch
):
    def learned():
        model = sx.Segmenter(encoder, None, ["background", "a", "b"], features=features, scale=1)
        model.recipe.stride()
        batches.clear()
        sx.fit_step(model, *batch)
        return len(batches), (*sums(model.head), model(batch[0]))

    encoder, batches = Patches(), []
    encoder.register_forward_pre_hook(lambda _, given: batches.append(len(given[0])))
    monkeypatch.setattr("segacil_ext.encoders.running.batch_size", lambda *_: 4)
    calls, alone = learned()
    monkeypatch.setattr("segacil_ext.features.tiled.on_gpu", lambda _: True)
    fewer, together = learned()
    assert (calls, fewer) == (9, 3)
    assert same(together, alone)
