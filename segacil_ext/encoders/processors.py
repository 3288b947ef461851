"""What a transformers processor does to colours, found by running it.

Its settings do not tell: EfficientNet's normalises twice, and MobileViT's swaps red and blue.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from segacil_ext.encoders import hub

_FILES = "processor_config.json", "preprocessor_config.json"
_GREY, _STEP = 40, 170
_OTHERS = (0, 0, 0), (255, 255, 255), (3, 250, 128), (201, 77, 19)

Triple = tuple[float, ...]


def colours_of(snapshot: hub.Snapshot) -> tuple[list[int], Triple, Triple]:
    """The order in which the network takes red, green and blue, and their means and deviations for
    values in [0, 1]. It refuses a processor that these do not describe."""
    processor = _load(snapshot)

    def of(colour: object) -> Tensor:
        picture = Image.fromarray(np.full((96, 96, 3), colour, np.uint8))
        values: Tensor = processor(images=picture, return_tensors="pt")["pixel_values"].double()
        if values.ndim != 4 or values.shape[:2] != (1, 3):
            raise ValueError("its processor does not give an image of three colours")
        return values.flatten(2)[0].median(1).values  # some pad it

    grey = of(_GREY)
    slopes = torch.stack([of(_GREY + _STEP * own) - grey for own in np.eye(3)], 1) * 255 / _STEP
    order = slopes.abs().argmax(1)
    std = 1 / slopes[range(3), order]
    mean = _GREY / 255 - grey * std
    expected = (torch.tensor(_OTHERS)[:, order] / 255 - mean) / std
    is_right = torch.allclose(torch.stack(list(map(of, _OTHERS))), expected, 1e-3, 1e-3)
    if not is_right or len(order.unique()) < 3:
        raise ValueError("its processor does more to colours than to scale, shift and reorder them")
    back = order.argsort()
    means, stds = _tidy(mean[back], processor.image_mean), _tidy(std[back], processor.image_std)
    return order.tolist(), means, stds


def _tidy(measured: Tensor, stated: Any) -> Triple:
    """Without the last bits, which differ among machines."""
    is_stated = np.shape(stated) == (3,) and np.allclose(measured.numpy(), stated, 1e-4, 1e-5)
    return tuple(stated if is_stated else (float(f"{n:.5g}") for n in measured.round(decimals=5)))


def _load(snapshot: hub.Snapshot) -> Any:
    from transformers import AutoImageProcessor

    for name in _FILES:
        with suppress(OSError):
            hub.download(snapshot.repository, name, snapshot.revision)
    if not any((snapshot.folder / name).exists() for name in _FILES):
        raise ValueError(f"it has no {' or '.join(_FILES)}, which would say how it takes colours")
    try:
        return AutoImageProcessor.from_pretrained(snapshot.folder, trust_remote_code=False)
    except (OSError, ValueError, KeyError, ImportError) as error:
        raise ValueError(f"transformers cannot build its processor ({error})") from error
