"""What reading a folder turns up, gathered so that it can be told all at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from segacil_ext.errors import about, settings_of


class UnlabelledError(ValueError):
    """An image has no labels, or a whole folder has none. Only `paint` can do without."""


class Problem(str):
    """An error's message, with the settings that it is `about`."""

    settings: tuple[str, ...] = ()
    is_unlabelled = False


def noted(text: str, *settings: str) -> str:
    """A note, with the settings that would change what it says."""
    note = Problem(text)
    note.settings = settings
    return note


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)  # each stops the work
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how something was understood

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Turns an error in the block into a problem."""
        try:
            yield
        except (OSError, ValueError) as error:
            self.problems.append(problem := Problem(error))
            problem.settings = settings_of(error)
            problem.is_unlabelled = isinstance(error, UnlabelledError)

    def add(self, other: "Findings") -> None:
        for kind, messages in vars(other).items():
            getattr(self, kind).extend(messages)

    def by_kind(self) -> dict[str, list[str]]:
        """Each message once."""
        kinds = {"note": self.notes, "warning": self.warnings, "problem": self.problems}
        return {kind: list(dict.fromkeys(messages)) for kind, messages in kinds.items()}

    def raise_first_problem(self, folder: object) -> None:
        if problems := self.by_kind()["problem"]:
            first, *others = problems
            more = f" (and {len(others)} more in {folder})" * bool(others)
            raise about(ValueError(first + more), *settings_of(first), *["check"] * bool(others))
