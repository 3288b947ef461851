"""Which stack a slice belongs to. Two stacks may have an equal slice, such as a black one."""

import hashlib
from collections.abc import Callable, Iterator, Sequence, Set

from segacil_ext.progress import ahead
from segacil_ext.raster.given import as_raster
from segacil_ext.raster.intake import Intake
from segacil_ext.raster.picture import Picture

_SHARED = 2 / 3  # of the smaller one's distinct slices


class Stack:
    """`origin` is any text that no other stack has."""

    def __init__(
        self, origin: str, slices: Sequence[Callable[[], Picture]], intake: Intake
    ) -> None:
        self.tag = hashlib.sha256(ascii(origin).encode()).hexdigest()[:12]
        self._slices, self._intake = slices, intake

    def image_ids(self) -> Iterator[bytes]:
        return ahead(lambda read: as_raster(read(), self._intake).id, self._slices)


def are_one_stack(keys: Set[str], learned: Set[str], *, is_step: bool) -> bool:
    """By their slices, so that a stack may grow or be cut, and stay itself. `learned` may be the
    single images of a step, which the stack has then been made of.

    One slice alone does not join two stacks: a blank stack is no part of every other.
    """
    shared = len(keys & learned)
    is_telling = shared > 1 or is_step or keys == learned
    return is_telling and shared > _SHARED * min(len(keys), len(learned))
