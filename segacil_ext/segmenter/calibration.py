"""Makes up for the ways in which a least-squares head scores a class too low.

None of it needs any image, and all leaves the sums alone.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from segacil_ext.data.classes import BACKGROUND

# A class that scores less than this on its own rows is mostly noise, which must not be magnified.
_LEAST_OWN_SCORE = 0.25

# From this many images on, a class needs no help. Nor does one that is in this share of all images.
_ENOUGH_IMAGES, _ENOUGH_SHARE = 9, 0.1
_FEW_IMAGES_POWER, _MOST_GAIN = 0.75, 4

_USUAL_PIXEL_SCORE, _BACKGROUND_LEAD = 0.6, 0.1


def gains(own_scores: Tensor) -> Tensor:
    """For the pixels of a class that earlier steps were taught as background.

    If a share p of a class's pixels carry its label, its score there tends to p, not to 1. So its
    mean score on its own training rows measures the shortfall, and follows from Q and Φ. This is
    Elkan and Noto's correction for positive and unlabelled data.
    """
    return 1 / own_scores.clamp(_LEAST_OWN_SCORE, 1)


def few_image_gains(images: Sequence[int]) -> list[float]:
    """For a class of very few images, which the head fits so closely that it misses all others.

    `images` are each class's, with all images first. A class with no count gets no gain.
    """
    enough = min(_ENOUGH_IMAGES, _ENOUGH_SHARE * images[0])
    return [
        min(_MOST_GAIN, (enough / count) ** _FEW_IMAGES_POWER) if 0 < count < enough else 1
        for count in images
    ]


def pixel_gains(own_scores: Tensor) -> Tensor:
    """`gains`, for pixels. Those on a border are truly in doubt, which lowers every class's mean
    score, a thin one's most. Only what is lost beyond that is made up, or thin things swell."""
    return _USUAL_PIXEL_SCORE / own_scores.clamp(_LEAST_OWN_SCORE, _USUAL_PIXEL_SCORE)


def pixel_leads(own_scores: Tensor) -> Tensor:
    """What is added to each class's scores. Strokes run along the middle of things, and a sample
    favours small classes, so both give the background less than its share of the rows."""
    leads = torch.zeros_like(own_scores)
    leads[BACKGROUND] = _BACKGROUND_LEAD
    return leads
