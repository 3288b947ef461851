"""What reading a folder turns up, gathered so that it can be told all at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from segacil_ext.errors import about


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
            self.problems.append(str(error))

    def by_kind(self) -> dict[str, list[str]]:
        """Each message once."""
        kinds = {"note": self.notes, "warning": self.warnings, "problem": self.problems}
        return {kind: list(dict.fromkeys(messages)) for kind, messages in kinds.items()}

    def raise_first_problem(self, folder: object) -> None:
        if problems := self.by_kind()["problem"]:
            more = f" (and {len(problems) - 1} more in {folder})"
            raise (
                about(ValueError(problems[0] + more), "check")
                if problems[1:]
                else ValueError(problems[0])
            )
