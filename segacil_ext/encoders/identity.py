"""Tells whether two encoders have the same weights, and whether one's weights have changed.

A cryptographic hash of the weights costs about as much as encoding an image, so it is taken once.
After that a stamp, which runs at the speed of memory, shows that the weights are still those.
"""

import hashlib
import json
import zlib
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder
from segacil_ext.files.container import raw_bytes

_SAMPLED = 4096
_hashes: WeakKeyDictionary[nn.Module, tuple[int, str]] = WeakKeyDictionary()


def fingerprint(encoder: nn.Module) -> str:
    """Equal for two encoders only if they have the same weights. The precision is no part of it."""
    stamp = _stamp(encoder)
    if isinstance(encoder, Encoder) and encoder.spec.sha256 and stamp == encoder.published_stamp:
        return encoder.spec.sha256
    known = _hashes.get(encoder)
    if known is None or known[0] != stamp:
        known = _hashes[encoder] = stamp, hash_weights(encoder)
    return known[1]


def mark_published(encoder: Encoder) -> None:
    """Its weights are now those of the file that its spec names."""
    encoder.published_stamp = _stamp(encoder)


def is_published(encoder: Encoder) -> bool:
    return _stamp(encoder) == encoder.published_stamp


def hash_weights(encoder: nn.Module) -> str:
    """For our own encoders it covers the architecture too."""
    arguments = encoder.arguments() if isinstance(encoder, Encoder) else {}
    digest = hashlib.sha256(json.dumps(arguments, sort_keys=True).encode())
    for name, tensor in sorted(encoder.state_dict().items()):
        digest.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        digest.update(raw_bytes(tensor))
    return digest.hexdigest()


def _stamp(encoder: nn.Module) -> int:
    """torch's own count of writes would not do: it misses those made through `.data`."""
    state = encoder.state_dict()
    stamp = zlib.crc32(repr([(name, t.dtype, t.shape) for name, t in state.items()]).encode())
    for tensor in state.values():
        stamp = zlib.crc32(raw_bytes(_summary(tensor)), stamp)
    if isinstance(encoder, Encoder):
        encoder.stamp = stamp
    return stamp


def _summary(tensor: Tensor) -> Tensor:
    """The sum of all the bits, which any one edit changes, and a sample, for reorderings."""
    words = torch.int32 if tensor.element_size() >= 4 else torch.uint8
    bits = tensor.reshape(-1).view(words)
    total = bits.sum(0, keepdim=True, dtype=torch.int32)
    return torch.cat([total, bits[:: len(bits) // _SAMPLED | 1]])
