"""A mask that tells objects apart gives the same ones, however it is saved."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.measure import label

import segacil_ext as sx
from tests import discs

NUMBERS = discs.scene(0)[1]


def coloured(ground):
    return np.uint8([ground, *np.random.RandomState(0).randint(1, 255, (6, 3))])[NUMBERS]


def saved(root, mask):
    (discs.write(root, [0]) / "masks/0.png").unlink()
    if mask.ndim == 3:
        Image.fromarray(mask).save(root / "masks/0.png")
    else:
        tifffile.imwrite(root / "masks/0.tif", mask)
    return root


def opened(root):
    return sx.open_folder(root, objects=True).survey().dataset.samples[0].opened()[1]


@pytest.mark.parametrize(
    "mask",
    [
        NUMBERS.astype(np.float32),
        NUMBERS * np.uint32(2**29),
        NUMBERS * np.uint64(10**17),
        (NUMBERS > 0) * (NUMBERS + np.int64(2**30 - 2)),
        coloured((0, 0, 0)),
        coloured((255, 255, 255)),
    ],
    ids=["floats", "32 bits", "64 bits", "around 30 bits", "on black", "on white"],
)
def test_any_numbers_or_colours(tmp_path, mask):
    drawn = opened(saved(tmp_path, mask))
    assert np.array_equal(drawn.classes.whole(), NUMBERS > 0)
    assert np.array_equal(label(drawn.objects.whole()), label(NUMBERS))


def test_the_largest_number_of_32_bits_is_void(tmp_path):
    mask = np.where(NUMBERS == 1, np.uint32(2**32 - 1), NUMBERS)
    assert np.array_equal(opened(saved(tmp_path, mask)).classes.whole() == 255, NUMBERS == 1)


def test_a_ground_of_another_colour_is_refused(tmp_path):
    with pytest.raises(ValueError, match="#440154 may be its background"):
        opened(saved(tmp_path, coloured((68, 1, 84))))


def test_a_model_with_nothing_beside_its_class_says_so(tmp_path):
    root = saved(tmp_path, np.where(NUMBERS, NUMBERS.astype(np.int16), -1))
    with pytest.warns(UserWarning, match="only 'cell' has labelled pixels"):
        sx.Segmenter(None, objects=True).learn(root)
