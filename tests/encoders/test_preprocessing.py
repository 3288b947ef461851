import pytest
import torch
from torch.nn.functional import interpolate

import segacil_ext as sx
from segacil_ext.encoders import preprocessing


@pytest.mark.parametrize(
    ("size", "seen"),
    [
        ((375, 500), (378, 504)),
        ((1, 1), (224, 224)),
        ((6000, 8000), (602, 812)),
        ((1, 80_000_000), (14, 15316)),
    ],
)
def test_any_size_and_aspect_gives_a_bounded_grid(hub, size, seen):
    assert sx.load_encoder("dinov2_small").preprocessing.size(*size) == seen


def test_scaling_in_bands_equals_scaling_at_once(monkeypatch):
    monkeypatch.setattr(preprocessing, "_BAND_PIXELS", 700)
    image = torch.randint(256, (3, 90, 160), dtype=torch.uint8)
    whole = interpolate(image[None] / 255, (36, 64), mode="bilinear", antialias=True)[0]
    torch.testing.assert_close(preprocessing.Preprocessing(36 * 64)(image), whole)


def test_a_limit_comes_before_a_large_encoders_wish_for_more_pixels():
    large = preprocessing.Preprocessing(max_pixels=700**2, min_pixels=560**2, multiple=14)
    assert (large.size(100, 100), large.within(280**2).size(100, 100)) == ((560, 560), (280, 280))
    assert large.within(10**6).size(100, 100) == (560, 560)


def test_a_least_size_that_is_asked_for_holds_or_is_refused():
    own = preprocessing.Preprocessing(max_pixels=700**2, min_pixels=560**2, multiple=14)
    assert own.within(None) == own
    assert own.within(None, 280**2).size(100, 100) == (280, 280)
    assert own.within(None, 280**2).size(9999, 9999) == (700, 700)
    assert own.within(None, 840**2).size(100, 100) == (840, 840)
    with pytest.raises(ValueError, match="max_pixels"):
        own.within(280**2, 420**2)
    with pytest.raises(ValueError, match="every image as 224 x 224"):
        preprocessing.Preprocessing(side=224).within(None, 280**2)
