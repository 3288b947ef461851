"""How long work tells of itself. The command line supplies a `Progress` that prints."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_FEWEST_THREADS, _MOST_THREADS = 2, 8  # each holds an image, which may be large


class Progress:
    """This one is silent."""

    def note(self, message: str) -> None:
        pass

    def busy(self, label: str) -> AbstractContextManager[object]:
        """For work that cannot be counted."""
        return nullcontext()

    def track(self, items: Iterable[T], label: str, total: int) -> Iterable[T]:
        return items

    def read(self, read: Callable[[T], R], items: Collection[T], label: str) -> Iterable[R]:
        """`map(read, items)`, tracked. Threads decode the next items while the caller computes."""
        return self.track(ahead(read, items), label, len(items))


def ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map(work, items)`, with threads on the next few. A GPU needs several to keep it fed."""
    threads = min(max(_FEWEST_THREADS, (os.cpu_count() or 1) // 2), _MOST_THREADS)
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
