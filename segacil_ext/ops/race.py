"""Chooses among ways to one result, by timing them on the work itself."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_RETRIAL = 64  # one turn in this many goes to a loser, since the data and the machine's load change


class Race:
    def __init__(self, routes: Sequence[str]) -> None:
        self._seconds = dict.fromkeys(routes, 0.0)  # each one's last, the stalest first
        self._turns = 0

    @property
    def leader(self) -> str:
        """One that has yet to be timed comes first."""
        return min(self._seconds.items(), key=lambda item: item[1])[0]

    @contextmanager
    def turn(self) -> Iterator[str]:
        """The route to take. All turns must have the same amount of work."""
        self._turns += 1
        route = self.leader if self._turns % _RETRIAL else next(iter(self._seconds))
        began = time.perf_counter()
        yield route
        others = {name: taken for name, taken in self._seconds.items() if name != route}
        self._seconds = others | {route: time.perf_counter() - began}
