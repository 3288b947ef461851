"""Scores found objects against true ones. A pair is of one class, with an IoU of 0.5 or more."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from segacil_ext.objects.numbering import areas
from segacil_ext.objects.splitting import Objects
from segacil_ext.raster.plane import Plane

_BITS = 32


class Matches:
    def __init__(self) -> None:
        self._hits = Counter[int]()
        self._sizes = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)

    def add(self, true: Objects, found: Objects, labelled: Plane) -> None:
        """One that is found mostly where nothing is labelled counts neither way."""
        seen = found.numbers.map(np.multiply, labelled)
        whole, sizes = areas(found.numbers), [areas(true.numbers), areas(seen)]
        sizes[1] = np.pad(sizes[1], (0, len(whole) - len(sizes[1])))
        sizes[1] *= 2 * sizes[1] > whole
        for kept, objects, own in zip(self._sizes, (true, found), sizes, strict=True):
            for number in np.flatnonzero(own[1:]) + 1:
                kept[int(objects.kinds[number])].append(int(own[number]))
        shared, taken = Counter[int](), set[int]()
        for pairs in true.numbers.map(
            lambda a, b: (a.astype(np.int64) << _BITS | b) * (a * b.astype(bool) > 0), seen
        ):
            shared.update(
                dict(
                    zip(
                        *(
                            part.tolist()
                            for part in np.unique(pairs[pairs > 0], return_counts=True)
                        ),
                        strict=True,
                    )
                )
            )
        for pair, pixels in shared.items():
            a, b = divmod(pair, 2**_BITS)
            fits = sizes[1][b] and 3 * pixels >= sizes[0][a] + sizes[1][b]
            if fits and true.kinds[a] == found.kinds[b] and not taken & {a, -b}:
                self._hits[int(true.kinds[a])] += 1
                taken |= {a, -b}

    def report(self, names: Sequence[str]) -> dict[str, Any]:
        """For all objects, and for each class. The kinds are the classes, plus 1."""
        kinds = sorted({*self._sizes[0], *self._sizes[1]})
        return {
            **self._scores(kinds),
            "classes": {names[kind - 1]: self._scores([kind]) for kind in kinds},
        }

    def _scores(self, kinds: Sequence[int]) -> dict[str, Any]:
        true, found = ([size for kind in kinds for size in own[kind]] for own in self._sizes)
        hits = sum(self._hits[kind] for kind in kinds)
        return {
            "true": len(true),
            "found": len(found),
            "precision": hits / len(found) if found else None,
            "recall": hits / len(true) if true else None,
            "f1": 2 * hits / (len(true) + len(found)) if true or found else None,
            "count_error": len(found) / len(true) - 1 if true else None,
            "median_size_error": median(found) / median(true) - 1 if true and found else None,
        }
