"""Registers the operators as `torch.ops.segacil.*`, and chooses who runs each call.

Each has a schema, an implementation, and a shape function for fake and meta tensors.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from segacil_ext.ops import checks, cpu, devices, floats, reference
from segacil_ext.ops.backend import Expanding
from segacil_ext.ops.blocks import FLOAT64_PANEL_ROWS, spans
from segacil_ext.ops.cuda import Kernels

_library = torch.library.Library("segacil", "DEF")


def _backend(projection: Tensor) -> Expanding:
    return cpu if projection.is_cpu else devices.backend(projection.device)


def _quantise(features: Tensor) -> Tensor:
    checks.check_rows(features)
    if features.is_cpu:
        return cpu.quantise(features)
    return reference.quantise(features)[0].to(torch.int8, memory_format=torch.contiguous_format)


def _quantised_shape(features: Tensor) -> Tensor:
    checks.check_rows(features)
    return features.new_empty(features.shape, dtype=torch.int8)


def _expand(features: Tensor, projection: Tensor) -> Tensor:
    checks.check_expand(features, projection)
    return _backend(projection).expand(features.detach(), projection)


def _expanded_shape(features: Tensor, projection: Tensor) -> Tensor:
    checks.check_expand(features, projection)
    dtype = torch.uint8 if projection.dtype == torch.int8 else torch.float64
    return features.new_empty(features.shape[0], projection.shape[1], dtype=dtype)


def _accumulate(
    features: Tensor,
    labels: Tensor,
    projection: Tensor,
    gram: Tensor,
    cross: Tensor,
    start: Tensor | None = None,
) -> None:
    checks.check_accumulate(features, labels, projection, gram, cross, start)
    checks.check_labels(labels, cross.shape[1], "cross")
    backend, operands = _backend(projection), (features.detach(), labels, projection, gram, cross)
    in_doubles = backend is cpu and projection.is_floating_point()
    if len(features) and not in_doubles and (backend is cpu or isinstance(backend, Kernels)):
        backend.accumulate(*operands, start)
        return
    if start is not None:
        reference.copy_triangle(start, gram)
    (_accumulate_doubles if in_doubles else backend.accumulate)(*operands)


def _accumulate_doubles(
    features: Tensor, labels: Tensor, projection: Tensor, gram: Tensor, cross: Tensor
) -> None:
    for rows in spans(len(features), FLOAT64_PANEL_ROWS):
        h = reference.expand(features[rows], projection)
        floats.add_outer(gram, h)
        cross += floats.multiply(one_hot(labels[rows], cross.shape[1]).double().T, h).T


def _score(features: Tensor, projection: Tensor, weight: Tensor) -> Tensor:
    checks.check_score(features, projection, weight)
    return _backend(projection).score(features.detach(), projection, weight.detach())


def _scored_shape(features: Tensor, projection: Tensor, weight: Tensor) -> Tensor:
    checks.check_score(features, projection, weight)
    return weight.new_empty(features.shape[0], weight.shape[1])


def _woodbury(h: Tensor, labels: Tensor, inverse: Tensor, weight: Tensor) -> Tensor:
    checks.check_woodbury(h, labels, inverse, weight)
    checks.check_labels(labels, weight.shape[1], "weight")
    return devices.backend(h.device).woodbury(h.detach(), labels, inverse, weight)


def _woodbury_shape(h: Tensor, labels: Tensor, inverse: Tensor, weight: Tensor) -> Tensor:
    checks.check_woodbury(h, labels, inverse, weight)
    return h.new_empty((), dtype=torch.bool)


def _register(schema: str, function: Callable[..., Any], shape: Callable[..., Any]) -> Any:
    name = _library.define(schema)
    _library.impl(name, function, "CompositeExplicitAutograd")
    _library.impl(name, shape, "Meta")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")  # none has a gradient
    return getattr(torch.ops.segacil, name).default


quantise: Callable[[Tensor], Tensor] = _register(
    "quantise(Tensor features) -> Tensor", _quantise, _quantised_shape
)
expand: Callable[[Tensor, Tensor], Tensor] = _register(
    "expand(Tensor features, Tensor projection) -> Tensor", _expand, _expanded_shape
)
accumulate: Callable[..., None] = _register(
    "accumulate(Tensor features, Tensor labels, Tensor projection,"
    " Tensor(a!) gram, Tensor(b!) cross, Tensor? start=None) -> ()",
    _accumulate,
    checks.check_accumulate,
)
score: Callable[[Tensor, Tensor, Tensor], Tensor] = _register(
    "score(Tensor features, Tensor projection, Tensor weight) -> Tensor", _score, _scored_shape
)
woodbury: Callable[..., Tensor] = _register(
    "woodbury(Tensor h, Tensor labels, Tensor(a!) inverse, Tensor(b!) weight) -> Tensor",
    _woodbury,
    _woodbury_shape,
)
