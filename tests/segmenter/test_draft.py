import pytest
import torch

import segacil_ext as sx
from tests import folders
from tests.support import Patches, same, sums, unchanged

KINDS = {"pixels": {"features": "pixels"}, "cells": {}, "tiled cells": {"scale": 2}}
NAMES = list(folders.LOOKS)


def example(seed):
    image, truth = map(torch.from_numpy, folders.scene(seed))
    return image.movedim(-1, 0), truth


def new_model(encoder, width=96, **settings):
    model = sx.Segmenter(encoder, class_names=NAMES, pseudo_labels=False, **settings)
    model.head = sx.AnalyticHead(model.head.in_features, width)
    return model


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr("segacil_ext.segmenter.draft._PART_PIXELS", 24)


@pytest.mark.parametrize("kind", KINDS)
def test_a_draft_is_the_model_that_has_learned_its_present_masks(kind):
    encoder = Patches()
    model, joint = (new_model(encoder, **KINDS[kind]) for _ in range(2))
    (old, old_mask), (known, known_mask), (new, truth) = map(example, range(3))
    sx.fit_step(model, [([old, known], [old_mask, known_mask])])
    scribble = truth.where(torch.rand(truth.shape) < 0.1, 255)
    with unchanged(model.head):
        draft = sx.Draft(model, memory=0)
        first, second = draft.open(new), draft.open(known)
        for mask in (truth.flip(0), scribble.flip(1), torch.full_like(truth, 255), scribble):
            first.label(mask)
        next(second.labelling(truth), None)  # and given up
        second.label(known_mask.flip(1))
    sx.fit_step(joint, [([old, known, new], [old_mask, known_mask.flip(1), scribble])])
    assert same(sums(draft.head), sums(joint.head))
    assert first.predict().equal(joint.predict(new))
    assert model.forget(known) == 1


def test_a_stroke_learns_only_its_own_rows_and_runs_no_encoder(monkeypatch):
    encoder, (image, truth) = Patches(), example(0)
    opened = (draft := sx.Draft(new_model(encoder, features="pixels"))).open(image)
    mask = torch.full_like(truth, 255)
    mask[::8] = truth[::8]
    opened.label(mask)
    opened.predict()
    encoded, rows = encoder.images, []
    monkeypatch.setattr(draft.head, "canonical", lambda x: rows.append(len(x)) or x)
    mask[3, :5] = 7  # a new class
    opened.label(mask)
    opened.predict()
    assert (sum(rows), encoder.images, draft.head.counts[7]) == (5, encoded, 5)


def test_a_wide_head_takes_a_stroke_by_woodbury(monkeypatch):
    monkeypatch.setattr("segacil_ext.segmenter.draft._QUICK_WIDTH", 0)
    (image, truth), model = example(0), new_model(Patches(), width=256)
    opened = (draft := sx.Draft(model)).open(image)
    mask = torch.full_like(truth, 255)
    for rows in (slice(0, 4), slice(20, 24)):
        mask[rows] = truth[rows]
        opened.label(mask)
        monkeypatch.setattr("segacil_ext.head.ridge.factorise", None)
        opened.predict()
    assert draft.head.counts.sum() == 32


def test_a_mask_that_does_not_fit_is_refused():
    image, truth = example(0)
    opened = sx.Draft(new_model(Patches())).open(image)
    with pytest.raises(ValueError, match=r"shape \(48, 64\)"):
        opened.label(truth.T)
    with pytest.raises(TypeError, match="uint8"):
        opened.label(truth.long())
