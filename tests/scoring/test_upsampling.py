import pytest
import torch
from torch.nn.functional import interpolate

from segacil_ext.head.base import NEVER
from segacil_ext.scoring import upsampling


@pytest.mark.parametrize("grid", [(1, 1), (1, 6), (5, 7), (40, 30)])
@pytest.mark.parametrize("size", [(1, 1), (33, 70), (3, 2)])
def test_tiles_give_the_argmax_of_bilinear_scores(grid, size, monkeypatch):
    monkeypatch.setattr(upsampling, "_TILE_SCORES", 200)
    monkeypatch.setattr(upsampling, "_TILE_COLUMNS", 16)
    scores = (
        torch.randn(6, *grid, dtype=torch.float64)
        - torch.tensor([0, 9, 0, 2, -NEVER, 0])[:, None, None]
    )
    piece = upsampling.Piece.whole(scores, *size)
    full = piece.upsampled()
    torch.testing.assert_close(full, interpolate(scores[None], size, mode="bilinear")[0])
    assert torch.equal(piece.best_classes().long(), full.argmax(0))


def test_a_class_that_wins_only_between_cells_is_kept():
    scores = torch.tensor([[[1.0, 0.0]], [[0.0, 1.0]], [[0.7, 0.7]]])
    assert upsampling.Piece.whole(scores, 1, 8).best_classes().tolist() == [
        [0, 0, 0, 2, 2, 1, 1, 1]
    ]
