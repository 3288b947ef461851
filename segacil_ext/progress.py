"""How long work tells of itself. The command line supplies a `Progress` that prints."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_FEWEST_THREADS, _MOST_THREADS = 2, 8  # each holds an image, which may be large

_follower: ContextVar[Callable[[float], None] | None] = ContextVar("follower", default=None)
_waiter: ContextVar[Callable[[], object] | None] = ContextVar("waiter", default=None)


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


@contextmanager
def following(follower: Callable[[float], None]) -> Iterator[None]:
    """Has `in_parts` tell `follower` what share of its work is done."""
    before = _follower.get()
    _follower.set(follower)
    try:
        yield
    finally:
        _follower.set(before)


def in_parts(parts: Collection[T]) -> Iterator[T]:
    """For the work on one tracked item, such as the blocks of a large image."""
    for done, part in enumerate(parts, 1):
        yield part
        if follower := _follower.get():
            follower(done / len(parts))


@contextmanager
def giving_way(wait: Callable[[], object]) -> Iterator[None]:
    """Has this thread call `wait` at each `give_way`, to leave the cores to more urgent work."""
    token = _waiter.set(wait)
    try:
        yield
    finally:
        _waiter.reset(token)


def give_way() -> None:
    """Between two pieces of long work, where no lock is held that another thread may need."""
    if wait := _waiter.get():
        wait()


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
