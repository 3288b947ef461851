"""Tiles and blocks leave no trace in the rows."""

from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import avg_pool2d, interpolate, normalize

import segacil_ext as sx
from segacil_ext.features import field, pixels
from segacil_ext.features.field import Tiling
from segacil_ext.ops.pixels import smooth
from segacil_ext.progress import following
from segacil_ext.raster.raster import Raster
from segacil_ext.raster.windows import whole
from segacil_ext.scoring.refinement import refine
from segacil_ext.scoring.upsampling import Piece
from tests.support import Patches


class Means(nn.Module):
    """A cell's mean colour, plus `context` times that of all that the encoder sees."""

    def __init__(self, context=0):
        super().__init__()
        self.context = context

    def forward(self, images):
        return avg_pool2d(images, 8) + self.context * images.mean((2, 3), keepdim=True)


def view_of(image, encoder, **settings):
    return sx.Segmenter(encoder, **settings).recipe.view(Raster(image))


def all_cells(encoder, image):
    view = view_of(image, encoder, scale=1)
    return view.block(whole(view.grid)).scores(lambda rows: rows)


@given(cells=st.integers(1, 700), most=st.integers(2, 140), fixed=st.booleans())
def test_tiles_cover_each_cell_once_in_all(cells, most, fixed):
    places, weights = Tiling(4, most, 4 * most * fixed).tiles(cells)
    assert places.shape[1] <= most
    totals = torch.bincount(places.flatten(), weights.flatten())
    torch.testing.assert_close(totals, torch.ones(max(cells, most * fixed)))


def test_an_encoder_without_context_gives_the_cells_of_the_whole_image():
    image = torch.rand(3, 1200, 800)
    torch.testing.assert_close(all_cells(Means(), image), avg_pool2d(image, 8))


def test_tiles_that_disagree_fade_into_each_other():
    image = torch.linspace(0, 1, 1600).expand(3, 8, -1)
    from_context = (all_cells(Means(1), image) - avg_pool2d(image, 8))[0, 0]
    between_tiles = (from_context[-1] - from_context[0]) / 3
    assert 0 < from_context.diff().max() < between_tiles / 8


def test_a_pixels_row_is_the_interpolated_cells_a_constant_and_its_filters():
    image = torch.rand(3, 48, 64)
    rows = view_of(image, Means(), features="pixels").rows(torch.arange(48 * 64)).float()
    cells = interpolate(normalize(avg_pool2d(image[None], 8)), (48, 64), mode="bilinear")
    torch.testing.assert_close(rows[:, :3], cells[0].flatten(1).T, atol=1e-3, rtol=0)
    assert rows[:, 3].tolist() == pytest.approx([0.5] * len(rows), abs=1e-3)
    brightness = (image.mean(0).flatten() - 0.5) * 152 * pixels.FILTER_UNIT
    torch.testing.assert_close(rows[:, 4], brightness, atol=pixels.FILTER_UNIT, rtol=0)


@pytest.mark.parametrize("scale", [1, 0.6, 1.5])
def test_a_row_is_the_same_whichever_others_are_picked(scale, monkeypatch):
    recipe = sx.Segmenter(Patches(), features="pixels", scale=scale).recipe
    image, picks = torch.randint(256, (3, 900, 830), dtype=torch.uint8), torch.randperm(900 * 830)
    many = recipe.view(Raster(image)).rows(picks[:5000])
    monkeypatch.setattr(field, "_KEPT_BYTES", 0)
    assert torch.equal(recipe.view(Raster(image)).rows(picks[:3]), many[:3])


def test_each_tile_is_encoded_once():
    view = view_of(torch.rand(3, 1000, 1500), encoder := Patches(), features="pixels")
    encoder.images = 0
    view.rows(torch.arange(0, 1500_000, 97))
    assert encoder.images == 2 * 3


def test_floats_that_the_filters_cannot_take_are_refused():
    model = sx.Segmenter(None, features="pixels")
    with pytest.raises(ValueError, match=r"floats in \[0, 1\]; this one spans 0 to 255"):
        sx.fit_step(model, [torch.eye(9).expand(3, -1, -1) * 255], [torch.zeros(9, 9).long()])


def test_one_large_image_shows_progress():
    view, shares = view_of(torch.rand(3, 10, 3000), None, features="pixels"), []
    with following(shares.append):
        view.rows(torch.arange(0, 30_000, 7))
    assert shares == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("features", ["pixels", "cells"])
def test_another_device_gets_all_the_work_and_is_never_waited_for(features, monkeypatch):
    """A meta tensor, like a GPU's, does not mix with the CPU's. Nor can its values be read."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it has none
    image = torch.randint(256, (3, 600, 50), dtype=torch.uint8)
    view = view_of(image, Patches().to("meta"), features=features, scale=1)
    assert view.rows(torch.arange(0, 30_000, 7)).is_meta
    area = slice(5, 140), slice(2, 9)
    scores = view.block(area).scores(lambda rows: rows[:, :2])
    finer = (smooth if features == "pixels" else refine)(scores, view.guides(area)["picture"])
    assert Piece.whole(finer, 99, 9).best_classes().is_meta
