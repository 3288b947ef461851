"""Every operator in plain torch: the definition, the tests' oracle, and the last resort.

The projection's dtype selects the precision. All products are taken in float64, which autocast
and TF32 leave alone, and which is exact for the integers of the int8 precision.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from segacil_ext.ops.blocks import BAND, PANEL_ROWS, spans

TOP = 127

# Cancellation leaves a relative error of about 3e-17 trace(S) in Woodbury's weights.
MAX_INNOVATION = 5e9


def quantise(features: Tensor) -> tuple[Tensor, Tensor]:
    """Each row as integers xq in [-127, 127] (held in float64), and its float32 scale c."""
    x = features.double()
    largest = x.abs().amax(1, keepdim=True)
    levels = (x / torch.where(largest > 0, largest, 1.0) * TOP).round()
    norm = levels.square().sum(1, keepdim=True).clamp(min=1).sqrt()
    # Tensor by tensor: `scalar / tensor` would multiply by a reciprocal, and round twice.
    return levels, (torch.full_like(norm, TOP) / (128 * norm)).float()


def staircase(z: Tensor, scale: Tensor) -> Tensor:
    """The uint8 levels of the exact integers z = xq Wq."""
    return z.float().relu_().mul_(scale).round_().clamp_(max=TOP).to(torch.uint8)


def ramp(features: Tensor, projection: Tensor) -> Tensor:
    """The staircase with no rounding, of the row or of h. Both are in one floating type."""
    tops = 128 * features.square().sum(-1, keepdim=True).sqrt().clamp(min=1e-30)
    return (features @ projection / tops).clamp(0, 1) * TOP


def expand(features: Tensor, projection: Tensor) -> Tensor:
    """h = relu(x W), Eq. 5: float64, or for an int8 projection the staircase's uint8 levels."""
    if projection.dtype == torch.float64:
        return (features.double() @ projection).relu_()
    levels, scale = quantise(features)
    return staircase(levels @ projection.double(), scale)


def accumulate(
    features: Tensor, labels: Tensor, projection: Tensor, gram: Tensor, cross: Tensor
) -> None:
    """Adds the lower triangle of hᵀh to `gram` (Eq. 18) and hᵀy to `cross` (Eq. 23)."""
    for rows in spans(len(features), PANEL_ROWS):
        h = expand(features[rows], projection).double()
        cross += (h.T @ one_hot(labels[rows], cross.shape[1]).double()).to(cross.dtype)
        for band in spans(len(gram), BAND):
            product = h[:, band].T @ h[:, : band.stop]
            gram[band, : band.stop] += product.tril_(band.start).to(gram.dtype)


def copy_triangle(start: Tensor, gram: Tensor) -> None:
    """Leaves what is above the diagonal of `gram` alone."""
    for band in spans(len(gram), BAND):
        gram[band, : band.start] = start[band, : band.start]
        gram[band, band] = gram[band, band].triu(1) + start[band, band].tril()


def score(features: Tensor, projection: Tensor, weight: Tensor) -> Tensor:
    """h Φ, in float64."""
    scores = weight.new_empty(len(features), weight.shape[1])
    for rows in spans(len(features), PANEL_ROWS):
        scores[rows] = expand(features[rows], projection).double() @ weight
    return scores


def woodbury(h: Tensor, labels: Tensor, inverse: Tensor, weight: Tensor) -> Tensor:
    """Theorem 1 for one block of rows: updates Ψ (`inverse`, Eq. 29) and Φ (`weight`, Eq. 31).

    With S = I + h Ψ hᵀ = L Lᵀ and V = L⁻¹ h Ψ, these are Ψ -= VᵀV and Φ += Vᵀ L⁻¹ (y - h Φ).
    Returns whether the update was accurate. If it was not, Ψ and Φ are of no further use.
    """
    v, accurate = gain(h, labels, h @ inverse, weight)
    inverse.addmm_(v.T, v, alpha=-1)
    return accurate


def gain(h: Tensor, labels: Tensor, projected: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """From h Ψ, updates Φ. Returns V, and whether it is accurate."""
    innovation = projected @ h.T
    innovation.diagonal().add_(1)
    factor, failed = torch.linalg.cholesky_ex(innovation)
    v = torch.linalg.solve_triangular(factor, projected, upper=False)
    residual = one_hot(labels, weight.shape[1]).double() - h @ weight
    weight.addmm_(v.T, torch.linalg.solve_triangular(factor, residual, upper=False))
    return v, (failed == 0) & (innovation.trace() < MAX_INNOVATION)
