import pytest
import torch
from torch.nn.functional import avg_pool2d

from segacil_ext.scoring import refinement
from segacil_ext.scoring.propagation import propagate
from segacil_ext.scoring.upsampling import Piece


def test_a_boundary_follows_the_images_edge():
    rows, columns = torch.meshgrid(torch.arange(120), torch.arange(144), indexing="ij")
    truth = (columns % 72 > 30) & (rows % 60 > 17)
    covered = avg_pool2d(truth[None].float(), 12)[0].round()
    scores, image = torch.stack([1 - covered, covered]), truth.expand(3, -1, -1) * 0.6
    plain, refined = (
        (Piece.whole(grid, 120, 144).best_classes() != truth).sum()
        for grid in (scores, refinement.refine(scores, image))
    )
    assert refined < 0.7 * plain


@pytest.mark.parametrize("grid", [(1, 1), (1, 5), (7, 4)])
def test_bands_change_nothing_and_even_scores_stay_even(grid, monkeypatch):
    scores, image = torch.randn(3, *grid), torch.randint(256, (3, 40, 50), dtype=torch.uint8)
    scores[1] = 0.3
    whole = refinement.refine(scores, image)
    monkeypatch.setattr(refinement, "_BAND_CELLS", 1)
    torch.testing.assert_close(refinement.refine(scores, image), whole)
    torch.testing.assert_close(whole[1], torch.full((3 * grid[0], 3 * grid[1]), 0.3))


def test_scores_that_are_as_fine_as_the_image_are_left_alone():
    scores = torch.randn(2, 8, 8)
    assert refinement.refine(scores, torch.rand(3, 16, 16)) is scores


def test_propagation_mends_a_stray_cell_and_keeps_a_small_object():
    features = torch.eye(8)[[0] * 60 + [1] * 30 + [2]] + 0.05 * torch.randn(91, 8)
    truth = features.argmax(1)
    scores = torch.eye(3)[truth]
    scores[70] = torch.tensor([0.7, 0.3, 0])
    shared = propagate(scores.T.view(3, 7, 13), features.view(7, 13, 8))
    assert shared.argmax(0).flatten().equal(truth)
