import numpy as np
import pytest
import torch

import segacil_ext as sx
from segacil_ext.learning.ledger import Ledger
from segacil_ext.raster.raster import Raster
from tests import folders
from tests.support import Patches, row_size

KINDS = {"cells": {}, "tiled cells": {"scale": 1.5}, "pixels": {"features": "pixels"}}


@pytest.mark.parametrize("kind", KINDS)
def test_an_entry_holds_the_whole_marks_in_todays_ids_and_apart_from_any_guess(kind, tmp_path):
    head = sx.AnalyticHead(row_size(12, KINDS[kind].get("features", "cells")), 64)
    model = sx.Segmenter(Patches(), head, folders.LOOKS, **KINDS[kind])
    first, (image, truth) = (map(torch.from_numpy, folders.scene(seed)) for seed in range(2))
    sx.fit_step(model, [next(first).movedim(-1, 0)], [next(first)])
    mask = truth * (truth > 2)
    mask[1, 1], mask[2, 5:9] = 2, 255  # at no cell's centre
    sx.fit_step(model, [image := image.movedim(-1, 0)], [mask])
    model.rename("sign", "scooter", join=True)
    model.save(tmp_path / "model")
    model, raster = sx.Segmenter.load(tmp_path / "model", encoder=Patches()), Raster(image)

    ledger = Ledger(model.history, model.head, model.class_names, model.recipe)
    learned = ledger.open(raster, *ledger.places(raster))
    expected = mask.short().clamp(max=3).masked_fill(mask == 255, -1).numpy()
    assert np.array_equal(learned.marks.ids.whole(), expected)
    assert 1 in learned.guesses().labels
    assert learned.marks.held == {0, 2, 3}
