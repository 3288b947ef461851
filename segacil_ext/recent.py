"""A cache with a limit in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

V = TypeVar("V")


class Recent(Generic[V]):
    """The least recently used values make room. The newest stays, however large it is."""

    def __init__(self, limit: int, size: Callable[[V], int]) -> None:
        self._limit, self._size = limit, size
        self._kept: OrderedDict[Hashable, V] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], V]) -> V:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        return self.put(key, make())

    def peek(self, key: Hashable) -> V | None:
        """It does not count as a use."""
        with self._lock:
            return self._kept.get(key)

    def put(self, key: Hashable, value: V) -> V:
        with self._lock:
            self._kept[key] = value
            self._kept.move_to_end(key)
            total = sum(map(self._size, self._kept.values()))
            while total > self._limit and len(self._kept) > 1:
                total -= self._size(self._kept.popitem(last=False)[1])
        return value

    def discard(self, unwanted: Callable[[Any], bool] = lambda _: True) -> None:
        """The values with such keys."""
        with self._lock:
            for key in list(filter(unwanted, self._kept)):
                del self._kept[key]
