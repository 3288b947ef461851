"""Evaluation mode and full precision while an encoder runs, whatever its owner has set.

These settings belong to a module or to the process, and not to a thread. So they are counted: the
first thread to need one sets it, and the last to leave puts it back.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn


@dataclass
class _Hold:
    undo: ExitStack
    threads: int = 0


_holds: dict[Hashable, _Hold] = {}
_counting = threading.RLock()


@contextmanager
def frozen(encoder: nn.Module, device: torch.device) -> Iterator[None]:
    with ExitStack() as held:
        with _counting:  # or a layer could go back to training between the two tests
            for layer in encoder.modules():  # one by one, since two encoders may share a layer
                if layer.training or id(layer) in _holds:
                    held.enter_context(_held(id(layer), partial(_evaluate, layer)))
        held.enter_context(_held(device.type, _exact_cuda if device.type == "cuda" else _exact_cpu))
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            yield


@contextmanager
def _held(key: Hashable, change: Callable[[ExitStack], None]) -> Iterator[None]:
    with _counting:
        if key not in _holds:
            with ExitStack() as undo:
                change(undo)
                _holds[key] = _Hold(undo.pop_all())
        _holds[key].threads += 1
    try:
        yield
    finally:
        with _counting:
            _holds[key].threads -= 1
            if not _holds[key].threads:
                _holds.pop(key).undo.close()


def _set(undo: ExitStack, owner: object, name: str, value: object) -> None:
    if (before := getattr(owner, name)) != value:
        undo.callback(setattr, owner, name, before)
        setattr(owner, name, value)


def _evaluate(layer: nn.Module, undo: ExitStack) -> None:
    _set(undo, layer, "training", False)


def _exact_cpu(undo: ExitStack) -> None:
    backends: Any = torch.backends
    _exact(undo, backends.mkldnn.matmul, backends.mkldnn.conv)


def _exact_cuda(undo: ExitStack) -> None:
    """`cudnn.flags` raises unless torch's older flag for TF32 agrees with both its newer ones."""
    backends: Any = torch.backends
    cudnn = backends.cudnn
    for product in (cudnn.conv, cudnn.rnn):
        undo.callback(setattr, product, "fp32_precision", product.fp32_precision)
    with suppress(RuntimeError):  # the owner has made them disagree already
        _set(undo, cudnn, "allow_tf32", False)
    _exact(undo, backends.cuda.matmul, cudnn.conv, cudnn.rnn)
    _set(undo, cudnn, "benchmark", False)


def _exact(undo: ExitStack, *products: Any) -> None:
    for product in products:
        if product.fp32_precision != "none":
            _set(undo, product, "fp32_precision", "ieee")
