"""How the threads, and the pages that wait for news, hear that something has changed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count


class Changes:
    def __init__(self) -> None:
        self._stamps = count(1)
        self._listeners: list[Callable[[], object]] = []
        self._telling = threading.Lock()
        self.version = 0

    def stamp(self) -> int:
        """A number that is higher than every earlier one."""
        return next(self._stamps)

    def tell(self) -> None:
        with self._telling:
            self.version = self.stamp()
        for listener in list(self._listeners):
            listener()

    @contextmanager
    def listening(self, listener: Callable[[], object]) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)
