"""A mask as the page has it: bytes, which are a class's id or VOID."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from segacil_ext.labels.classes import VOID
from segacil_ext.labels.dataset import Labels as Mask


def counted(mask: Mask) -> dict[int, int]:
    """The pixels of each class that has any."""
    return {label: n for label, n in enumerate(Image.fromarray(mask).histogram()[:VOID]) if n}


def renumbered(mask: Mask, ids: Sequence[int]) -> Mask:
    """Value n becomes `ids[n]`, and any other VOID."""
    return np.array([*ids, *[VOID] * (VOID + 1 - len(ids))], np.uint8)[mask]
