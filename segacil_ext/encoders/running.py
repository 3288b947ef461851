"""The one way in which any encoder is run: so that an image's features depend on it alone."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from segacil_ext.encoders.base import Encoder, device_of
from segacil_ext.encoders.frozen import frozen
from segacil_ext.encoders.own import BeforeLastLayer
from segacil_ext.encoders.preprocessing import as_floats
from segacil_ext.ops.blocks import spans
from segacil_ext.ops.devices import moved, with_float64

# One image leaves a GPU waiting for Python. About this many pixels keep it busy.
_BATCH_PIXELS, LARGEST_BATCH = 2**21, 16


def encode(encoder: nn.Module, images: Sequence[Tensor]) -> list[Tensor]:
    """The (1, d, h, w) features of each (C, H, W) image, uint8 or floating point.

    A product's last bits depend on the size of its batch. So that size follows from the image's own
    shape, and a batch that falls short is filled up with black images.
    """
    alike: defaultdict[torch.Size, list[int]] = defaultdict(list)
    for index, image in enumerate(images):
        alike[image.shape].append(index)
    features: dict[int, Tensor] = {}
    for shape, indices in alike.items():
        size = batch_size(encoder, shape)
        for some in spans(len(indices), size):
            batch = torch.stack([_prepared(encoder, images[index]) for index in indices[some]])
            maps = _run(encoder, pad(batch, (0, 0) * 3 + (0, size - len(batch))))
            features.update((index, maps[n : n + 1]) for n, index in enumerate(indices[some]))
    return [features[index] for index in range(len(images))]


def batch_size(encoder: nn.Module, shape: Sequence[int]) -> int:
    if not isinstance(encoder, Encoder) or encoder.precision != "bfloat16" or not on_gpu(encoder):
        return 1
    return max(1, min(LARGEST_BATCH, _BATCH_PIXELS // (shape[1] * shape[2])))


def on_gpu(encoder: nn.Module) -> bool:
    return device_of(encoder, torch.device("cpu")).type == "cuda"


def _prepared(encoder: nn.Module, image: Tensor) -> Tensor:
    """It is checked where it lies, so that an image from the CPU makes no GPU wait."""
    is_known = isinstance(encoder, BeforeLastLayer) and encoder.normalises
    if (is_known or isinstance(encoder, Encoder)) and image.dtype != torch.uint8:
        low, high = torch.stack(image.aminmax()).tolist()
        if not -0.01 <= low <= high <= 1.01:
            raise ValueError(
                f"{getattr(encoder, 'name', 'the network')} takes uint8 images, or floats in "
                f"[0, 1], and normalises them itself; this one spans {low:g} to {high:g}"
            )
    image = as_floats(moved(image, device_of(encoder, image.device)))
    dtype = next((p.dtype for p in encoder.parameters() if p.is_floating_point()), image.dtype)
    return image.to(dtype).contiguous()


def _run(encoder: nn.Module, batch: Tensor) -> Tensor:
    with frozen(encoder, batch.device):
        features = encoder(batch)
    if not isinstance(features, Tensor) or features.ndim != 4 or len(features) != len(batch):
        got = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise ValueError(f"the encoder must return a (B, d, h, w) feature map, not {got}")
    return features.contiguous().to(with_float64(features.device))
