"""The workers of a torch.distributed group, and how they fail together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from segacil_ext.errors import WorkerError

T = TypeVar("T")


class Team:
    """With no group it is one worker, and nothing is sent."""

    def __init__(self, group: Any = None) -> None:
        if group is not None and not isinstance(group, dist.ProcessGroup):
            raise TypeError(f"group must be a process group of this worker, not {group!r}")
        self.group = group
        self.rank: int = 0 if group is None else group.rank()
        self.size: int = 1 if group is None else group.size()
        self._told: BaseException | None = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def part(self, items: Sequence[T]) -> Sequence[T]:
        """This worker's items. Each goes to exactly one worker, and some may get none."""
        return items[self.rank :: self.size]

    def share(self, value: T) -> list[T]:
        """Every worker's value, by rank."""
        if self.size == 1:
            return [value]
        messages = self._exchange(None, value)
        for rank, (failure, _) in enumerate(messages):
            if failure:
                raise WorkerError(f"worker {rank} failed: {failure}")
        return [value for _, value in messages]

    def add_up(self, tensor: Tensor) -> Tensor:
        """The sum of the workers' tensors, by one all-reduce. `tensor` may be overwritten."""
        if self.size == 1:
            return tensor
        sent = tensor.to(_reduced_on(self.group, tensor.device))
        self.share(None)  # a worker that has failed is waiting there, not in the all-reduce
        with _reaching():
            dist.all_reduce(sent, group=self.group)
            if sent.is_cuda:
                torch.cuda.synchronize(sent.device)  # NCCL reports a failure only then
        return sent.to(tensor.device)

    @contextmanager
    def together(self) -> Iterator[None]:
        """A block that ends well on every worker, or with an error on every worker.

        One that fails says so in place of its next `share`, which the others are sure to reach.
        """
        try:
            yield
        except BaseException as error:
            if self.size > 1 and not isinstance(error, WorkerError) and error is not self._told:
                self._told = error
                with suppress(WorkerError):
                    self._exchange(str(error) or type(error).__name__, None)
            raise
        self.share(None)

    @contextmanager
    def in_lockstep(self) -> Iterator[None]:
        """A block of torch's own collectives, such as DistributedDataParallel's.

        The others are not listening there, so a worker that fails just leaves, and they notice.
        """
        try:
            yield
        except BaseException as error:
            self._told = error
            raise

    def _exchange(self, failure: str | None, value: object) -> list[Any]:
        messages: list[Any] = [None] * self.size
        with _reaching():
            dist.all_gather_object(messages, (failure, value), self.group)
        return messages


def _reduced_on(group: Any, device: torch.device) -> torch.device:
    """NCCL takes only a GPU's tensors. A group that has it need not be called "nccl"."""
    served = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    return device if device.type in served else torch.device(served[0])


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise WorkerError(f"a worker has died, or did not answer in time: {error}") from error
