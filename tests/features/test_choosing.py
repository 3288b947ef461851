"""The first step chooses the rows, and the model keeps them."""

import numpy as np
import pytest
import torch

import segacil_ext as sx
from segacil_ext.features import choosing
from segacil_ext.labels.marks import Marks
from segacil_ext.raster.raster import Raster
from segacil_ext.segmenter import combining
from segacil_ext.settings import CHOSEN, ModelSettings
from tests import folders
from tests.support import Patches, same, sums


def squares(side, size=512):
    """A chequerboard, in colour."""
    places = (torch.arange(size) + 3) // side
    mask = (places[:, None] + places) % 2
    return torch.stack([mask * 200, 200 - mask * 200, mask * 0]).byte(), mask


def chosen(encoder, image, mask, *, is_deep=False, **given):
    bounds = sx.Segmenter(encoder).preprocessing
    pairs = [(Raster(image, is_deep=is_deep), Marks(mask.short().numpy()))]
    return choosing.choose(encoder, bounds, pairs, ModelSettings(**given), CHOSEN - given.keys())


def test_cells_are_for_large_objects_in_colour_and_pixels_for_the_rest():
    (image, mask), encoder = squares(128), Patches()
    strokes = mask.masked_fill(torch.arange(512) % 9 > 0, -1)
    assert chosen(encoder, image, mask).settings == {"features": "cells"}
    for made, word in (
        (chosen(encoder, *squares(6)), "too coarse"),
        (chosen(encoder, image, strokes), "unlabelled"),
        (chosen(encoder, image[:1].expand(3, -1, -1), mask), "grey"),
        (chosen(encoder, image, mask, is_deep=True), "measurements"),
    ):
        assert made.settings["features"] == "pixels"
        assert word in made.reason
    assert chosen(encoder, image / 50 - 2, strokes).settings == {"features": "cells"}
    assert chosen(encoder, *squares(6), features="cells").settings == {"features": "cells"}


def test_a_large_image_is_tiled_or_shrunk_as_its_masks_ask(hub):
    encoder = sx.load_encoder("dinov2_small")
    assert chosen(encoder, *squares(110, 2800), features="cells").settings["scale"] == 1
    assert "scale" not in chosen(encoder, *squares(1400, 2800), features="cells").settings
    image, mask = squares(1400, 2800)
    assert chosen(encoder, image, mask, is_deep=True).settings["scale"] == 0.5


class Colours(torch.nn.Module):
    """As DINOv2 does, it gives one thing's cells like features, unless it is blind."""

    def __init__(self, is_blind):
        super().__init__()
        self.is_blind = is_blind

    def forward(self, images):
        cells = torch.nn.functional.avg_pool2d(images - 0.4, 14)
        return cells * 0 + 1 if self.is_blind else cells


@pytest.mark.parametrize("is_blind", [False, True])
def test_propagation_is_chosen_where_the_features_tell_objects_apart(monkeypatch, is_blind):
    monkeypatch.setattr(choosing, "groups_objects", lambda _: True)
    made = chosen(Colours(is_blind), *squares(140, 420), features="cells").settings
    assert (made["min_pixels"], "propagate" in made) == (560**2, not is_blind)


def test_a_model_keeps_its_choice_and_what_its_caller_has_set(tmp_path):
    model = sx.Segmenter(Patches(), class_names=["background", "square"])
    model.head.gamma = 7
    model.save(tmp_path / "model")
    model = sx.Segmenter.load(tmp_path / "model", encoder=Patches())
    sx.fit_step(model, *([part] for part in squares(6, 64)))
    assert (model.features, model.head.width, model.head.gamma) == ("pixels", 2048, 7)
    sx.fit_step(model, *([part] for part in squares(64, 128)))
    assert model.features == "pixels"


def test_a_head_that_the_caller_brings_leaves_nothing_to_choose():
    model = sx.Segmenter(Patches(), sx.AnalyticHead(12, 32), ["background", "square"])
    sx.fit_step(model, *([part] for part in squares(6, 64)))
    assert model.features == "cells"


def test_a_first_step_that_fails_has_chosen_nothing():
    model, (image, mask) = sx.Segmenter(Patches(), class_names=["a", "b"]), squares(6, 64)
    with pytest.raises(ValueError, match="holds the id 5"):
        sx.fit_step(model, [image] * 10, [*[mask] * 9, mask * 5])
    assert (model.features, model.head.width) == ("cells", 8192)


def test_a_list_of_scales_is_kept_and_mixed_alike_in_any_window(hub, tmp_path):
    encoder = sx.load_encoder("dinov2_small")
    usual, listed = (sx.Segmenter(encoder, features="pixels", scale=s) for s in (None, [2, 0.5]))
    assert (usual.scale, usual.zooms) == (listed.scale, listed.zooms) == (1, (0.5, 2))
    assert sx.Segmenter(encoder, features="pixels", scale=1).zooms == (1,)
    image = torch.randint(256, (3, 301, 200), dtype=torch.uint8)
    field = usual.recipe.view(Raster(image)).field
    every = field.window(slice(0, field.grid[0]), slice(0, field.grid[1]))
    assert field.window(slice(17, 40), slice(3, 9)).equal(every[17:40, 3:9])


@pytest.mark.parametrize("size", [(97, 150), (388, 600), (49, 75)])
def test_a_resized_window_is_that_of_the_resized_image(size):
    raster = Raster(torch.randint(256, (3, 194, 300), dtype=torch.uint8))
    window = slice(20, size[0] + 9), slice(5, 60)
    part, expected = raster.read_resized(size, window, 3), raster.resized(size).read(window)
    assert np.abs(part.int() - expected.int()).max() <= 1


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({"features": "cells"}, "features"),
        ({"scale": [1, 2]}, "scale"),
        ({"emphasis": "even"}, "emphasis"),
    ],
)
def test_models_that_chose_differently_name_the_setting(tmp_path, settings, flag):
    encoder = Patches()
    first, second = (
        sx.Segmenter(encoder, **{"features": "pixels"} | own) for own in ({}, settings)
    )
    first.learn(folders.write(tmp_path / "a", ["car"], [0]))
    before = sums(first.head)
    with pytest.raises(ValueError, match=f"differ in {flag}") as refusal:
        combining.merge({"a": first, "b": second})
    assert refusal.value.settings == (flag,)
    assert same(before, sums(first.head))
