import hashlib

import pytest
import torch
from torch.nn.functional import pad

from segacil_ext.raster import windows
from segacil_ext.raster.raster import Raster


@pytest.fixture
def image():
    return torch.randint(256, (3, 20, 30), dtype=torch.uint8)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32])
def test_a_window_repeats_the_border_beyond_the_image(image, dtype):
    raster, wider = Raster(image.to(dtype)), pad(image.float(), (9,) * 4, "replicate").to(dtype)
    for top, left in ((2, 3), (-9, 25), (15, -4)):
        window = slice(top, top + 12), slice(left, left + 14)
        assert raster.read(window).equal(wider[:, top + 9 : top + 21, left + 9 : left + 23])


@pytest.mark.parametrize("band", [1, 100, 2**20])
def test_the_id_is_that_which_saved_ledgers_hold_however_it_is_streamed(image, band, monkeypatch):
    def at_once(values):
        pixels = values.movedim(0, -1).contiguous().numpy().tobytes()
        return hashlib.sha256(f"(3, 20, 30){values.dtype}".encode() + pixels).digest()

    monkeypatch.setattr(windows, "_BAND_PIXELS", band)
    floats = image / 255
    assert Raster(image).id == Raster(floats).id == at_once(image)
    floats[2, -1, -1] = 0.5001  # so the last band alone is no bytes
    assert Raster(floats).id == at_once(floats)
