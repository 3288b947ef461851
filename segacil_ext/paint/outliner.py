"""Proposes an object's outline from a few clicks, with SAM 2.1 (Ravi et al., arXiv 2408.00714).

Nearly all its work is on the view, and is done before the first click.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from segacil_ext.encoders import hub
from segacil_ext.extras import quietly, require
from segacil_ext.ops.devices import has_bfloat16
from segacil_ext.paint import messages
from segacil_ext.paint.item import Item
from segacil_ext.paint.pictures import Pictures
from segacil_ext.paint.shapes import window_of
from segacil_ext.raster.windows import Window, size_of
from segacil_ext.recent import Recent
from segacil_ext.workflows.devices import choose_device

REPOSITORY = "facebook/sam2.1-hiera-tiny"

_SIDE = 1024  # that it sees every view at
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_KEPT_VIEWS = 4
_SPECK = 0.02  # of the object's area. A smaller piece or hole is left out


class Outliner:
    """For one thread at a time."""

    def __init__(self, pictures: Pictures, device: str | None) -> None:
        self._pictures, self._device = pictures, choose_device(device)
        self._views = Recent[list[Tensor]](_KEPT_VIEWS, lambda _: 1)

    def rings(self, item: Item, hints: messages.Hints) -> list[list[list[float]]]:
        """In the image's pixels."""
        window = window_of(hints.box, self._pictures.get(item).shape)
        if not all(size_of(window)):
            raise ValueError("the image is out of view")
        view = self._view(item, window, hints.planes)
        if not (hints.clicks or hints.frame):
            return []
        corner = np.array([window[1].start, window[0].start])
        extent = np.array(size_of(window)[::-1])

        def seen(points: object) -> Tensor:
            own = (np.reshape(np.array(points), (-1, 2)) - corner) / extent * _SIDE - 0.5
            return torch.tensor(own, dtype=torch.float32)

        prompts = {"input_boxes": seen(hints.frame).view(1, 1, 4)} if hints.frame else {}
        if hints.clicks:
            prompts["input_points"] = seen([click[:2] for click in hints.clicks])[None, None]
            prompts["input_labels"] = torch.tensor([[[int(click[2]) for click in hints.clicks]]])
        rings = traced(self._logits(view, prompts, len(hints.clicks) == 1 and not hints.frame))
        return [(corner + ring * extent).round(2).tolist() for ring in rings]

    @cached_property
    def _network(self) -> Any:
        require("transformers", "transformers", "the object tool")
        try:
            folder = hub.fetch(REPOSITORY).folder
        except OSError as error:
            raise OSError(
                f"the object tool needs the weights {REPOSITORY}, of 156 MB, which cannot be "
                f"downloaded now; once you are online, choose it again or run `hf download "
                f"{REPOSITORY}`"
            ) from error
        with quietly():
            from transformers import Sam2Model, logging

            logging.disable_progress_bar()
            network: Any = Sam2Model.from_pretrained(folder)
        return network.to(self._device).requires_grad_(False)

    def _view(self, item: Item, window: Window, planes: tuple[int, int, int]) -> list[Tensor]:
        def encode() -> list[Tensor]:
            picture = Image.fromarray(self._pictures.shown(item, window, planes))
            pixels = np.array(picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)) / 255
            tensor = torch.tensor((pixels - _MEAN) / _SPREAD, dtype=torch.float32).movedim(-1, 0)
            network, device = self._network, self._device
            with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
                return [
                    own.float() for own in network.get_image_embeddings(tensor[None].to(device))
                ]

        return self._views.get((item, str(window), planes), encode)

    def _logits(
        self, view: list[Tensor], prompts: dict[str, Tensor], is_ambiguous: bool
    ) -> NDArray[np.float32]:
        """One click may mean a part or the whole, so it takes the best of three guesses."""
        placed = {name: own.to(self._device) for name, own in prompts.items()}
        made = self._network(image_embeddings=view, **placed, multimask_output=is_ambiguous)
        return np.asarray(made.pred_masks[0, 0, made.iou_scores.argmax()].cpu())


def traced(logits: NDArray[np.float32]) -> list[NDArray[np.float64]]:
    """Where they cross 0, as shares of the view across and down."""
    from skimage.measure import find_contours

    from segacil_ext.raster.shapes import signed_area

    around = np.pad(np.pad(logits, 1, "edge"), 1, constant_values=-1)  # so that each ring closes
    rings = find_contours(around, 0)
    areas = [abs(signed_area(ring)) for ring in rings]
    kept = (ring for ring, area in zip(rings, areas, strict=True) if area > _SPECK * max(areas))
    thinned = (ring[:: len(ring) // messages.MOST_POINTS + 1] for ring in kept)
    return [((ring - 1.5) / logits.shape).clip(0, 1)[:, ::-1] for ring in thinned]
