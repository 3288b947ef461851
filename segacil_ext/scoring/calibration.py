"""Makes up for the ways in which a least-squares head scores a class too low.

None of it needs any image, and all leaves the sums alone.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from segacil_ext.features.recipe import Calibration
from segacil_ext.head.analytic import without_sums
from segacil_ext.head.base import NEVER, Head
from segacil_ext.head.scoring import balance_factors
from segacil_ext.labels.classes import BACKGROUND

# A class that scores less than this on its own rows is mostly noise, which must not be magnified.
_LEAST_OWN_SCORE = 0.25

# From this many images on, a class needs no help. Nor does one that is in this share of all images.
_ENOUGH_IMAGES, _ENOUGH_SHARE = 9, 0.1
_FEW_IMAGES_POWER, _MOST_GAIN = 0.75, 4

# A stranger's score is 0 at this share of its score on its own rows, and rises so steeply.
_STRICT_SHARE, _STRICT_GAIN = 0.6, 5


class Evidence(NamedTuple):
    """What a head's classes were taught from."""

    images: Sequence[int]  # of each class, with all images first
    companies: Mapping[frozenset[int], int]  # the images in which those classes are told apart

    def strangers(self, counts: Sequence[int]) -> list[int]:
        """The classes that no chain of images tells from the first class with rows.

        Strokes of a new class, with nothing beside them, are all that the head knows of their
        image. So the whole of that image is more like this class than like any other.
        """
        learned = [label for label, count in enumerate(counts) if count]
        linked, others = set(learned[:1]), [own for own, n in self.companies.items() if n > 0]
        while joining := [own for own in others if own & linked]:
            linked, others = linked.union(*joining), [own for own in others if not own & linked]
        return sorted(set().union(*others).intersection(learned))


class Calibrated:
    """A head with a gain and a lead for each class. Where it can, it folds them into its weights.

    If a share p of a class's pixels carry its label, since earlier steps were taught the rest as
    background, its score there tends to p times the usual. So its mean score on its own training
    rows measures the shortfall, and follows from Q and Φ. This is Elkan and Noto's correction for
    positive and unlabelled data.

    Args:
        wanted: None leaves the scores as they are.
    """

    def __init__(self, head: Head, wanted: Calibration | None, evidence: Evidence) -> None:
        self._head, self.classes, self.sharpness = head, len(head.counts), head.sharpness()
        self._is_sampled = bool(wanted and wanted.is_sampled)
        ones = torch.ones_like(head.counts, dtype=torch.float64)
        self._gains, self._few_image_gains, self._leads = ones, ones, torch.zeros_like(ones)
        self._strangers: list[int] = []
        if wanted and (own_scores := head.own_scores()) is not None:
            usual = wanted.usual_score
            self._gains = usual / own_scores.clamp(_LEAST_OWN_SCORE, usual)
            self._leads[BACKGROUND] = wanted.background_lead
            if wanted.helps_few_images:
                self._few_image_gains = ones.new_tensor(_few_image_gains(evidence.images))
            if strangers := evidence.strangers(head.counts.tolist()):
                balanced = own_scores * balance_factors(head.counts, head.arguments()["balance"])
                self._gains[strangers] = _STRICT_GAIN / balanced[strangers].clamp(_LEAST_OWN_SCORE)
                self._leads[strangers] = -_STRICT_GAIN * _STRICT_SHARE
                self._few_image_gains[strangers], self._strangers = 1, strangers

    def __call__(self, rows: Tensor) -> Tensor:
        scores = self.cautiously(rows)
        return scores.mul_(self._few_image_gains.to(scores.device))

    def cautiously(self, rows: Tensor) -> Tensor:
        """With no gain for few images."""
        scores: Tensor = self._head(rows)
        return scores.mul_(self._gains.to(scores.device)).add_(self._leads.to(scores.device))

    def for_guessing(self, rows: Tensor) -> Tensor:
        """The errors of pseudo-labels stay for good, so no class is favoured twice."""
        if not self._is_sampled or self._strangers:
            return self.cautiously(rows)
        scores: Tensor = self._head(rows, balanced=False)
        return scores.mul_(self._gains.to(scores.device))

    def staircase(self) -> tuple[Tensor, Tensor, Tensor] | None:
        if (plain := self._head.staircase()) is None:
            return None
        offsets = self._leads.masked_fill(self._head.counts == 0, NEVER).float()
        return plain[0], plain[1] * (self._gains * self._few_image_gains), offsets

    def traceable(self, *, rounded: bool = True) -> Callable[[Tensor], Tensor]:
        factors = self._gains * self._few_image_gains
        return without_sums(self._head).traceable(factors, self._leads, rounded=rounded)


def _few_image_gains(images: Sequence[int]) -> list[float]:
    """For a class of very few images, which the head fits so closely that it misses all others.

    A class with no count gets no gain.
    """
    enough = min(_ENOUGH_IMAGES, _ENOUGH_SHARE * images[0])
    return [
        min(_MOST_GAIN, (enough / count) ** _FEW_IMAGES_POWER) if 0 < count < enough else 1
        for count in images
    ]
