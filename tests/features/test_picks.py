import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from segacil_ext.features import picks
from segacil_ext.head.inputs import IGNORED
from segacil_ext.labels.marks import Marks

SIZES = st.tuples(st.integers(1, 90), st.integers(1, 90))


def pixels_to_learn(mask):
    return picks.pixels_to_learn(Marks(mask.numpy()))


def full_mask(side=1000):
    mask = torch.zeros(side, side, dtype=torch.int16)
    mask[:, side // 2 :] = 1
    mask[:, 100] = 2  # thin
    mask[7, 7:10] = 3  # rare
    return mask


def test_every_pixel_of_a_scribble_is_learned():
    mask = torch.full((600, 700), IGNORED, dtype=torch.int16)
    mask[100:200], mask[:, 5:8] = 0, 1
    assert torch.equal(pixels_to_learn(mask), (mask.flatten() != IGNORED).nonzero()[:, 0])


@pytest.mark.parametrize(("side", "about"), [(1000, 31_250), (4000, 2**17)])
def test_a_full_mask_is_sampled_and_keeps_thin_and_rare_classes(side, about):
    mask = full_mask(side)
    counts = torch.bincount(mask.flatten()[pixels_to_learn(mask)])
    assert counts.sum() == pytest.approx(about, rel=0.02)
    assert counts[2] > side / 4
    assert counts[3] == 3


def test_the_sample_is_even():
    picked = pixels_to_learn(torch.zeros(1024, 1024, dtype=torch.int16))
    squares = torch.bincount(picked // 1024 // 64 * 16 + picked % 1024 // 64)
    assert 0.85 * 128 < squares.min() <= squares.max() < 1.15 * 128


def test_the_ids_of_the_classes_do_not_matter():
    mask = full_mask()
    assert torch.equal(pixels_to_learn(mask), pixels_to_learn((mask + 2) % 4 * 50))


def test_a_mask_with_no_label_has_no_picks():
    assert not len(pixels_to_learn(torch.full((9, 9), IGNORED, dtype=torch.int16)))


@given(size=SIZES, grid=SIZES)
def test_picks_that_are_drawn_as_a_mask_are_picked_from_it_again(size, grid):
    numbers = torch.arange(grid[0] * grid[1])
    own = picks.Picks.of(Marks(torch.randint(-1, 5, size).short().numpy()), grid, numbers)
    assert picks.Picks.of(Marks(own.drawn(size)), grid, numbers).equals(own)


def test_by_place_a_filled_region_counts_as_a_few_strokes_and_leaves_them_their_picks():
    mask = np.full((512, 512), IGNORED, np.int16)
    mask[300:309, 64:192], mask[400:403, :] = 0, 1

    def picked():
        return set(picks.pixels_to_learn(Marks(mask.copy()), by_place=True).tolist())

    strokes = picked()
    assert len(strokes) == pytest.approx(2 * 256 + 3 * 512, rel=0.02)
    mask[:128, :128] = 0
    assert picked() > strokes
    assert len(picked() - strokes) == pytest.approx(4 * 256, rel=0.02)


def test_by_place_a_full_mask_has_its_usual_sample():
    marks = Marks(full_mask().numpy())
    assert picks.pixels_to_learn(marks, by_place=True).equal(picks.pixels_to_learn(marks))
