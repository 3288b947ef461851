"""Printing. Results go to standard output, and the rest to standard error."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.progress import Progress as Bars
from rich.table import Column, Table

from segacil_ext.errors import settings_of
from segacil_ext.progress import Progress, following

T = TypeVar("T")

_NAMES_SHOWN = 5
_NOT_FLAGS = {
    "check": "`segacil check`",
    "ledger": "--no-ledger",
    "pixels": "--features pixels",
    "hold_out": "--no-hold-out",
}
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}
_CONTROLS |= {code: f"\\u{code:04x}" for code in (0x2028, 0x2029)}  # Unicode's own line breaks


_speaking = True


def speak_if(wanted: bool) -> None:
    """Of several workers only one prints, apart from errors."""
    global _speaking
    _speaking = wanted


def _console(*, stderr: bool = False) -> Console:
    """Prints class names and paths as they are, never as markup."""
    return Console(stderr=stderr, quiet=not _speaking, markup=False, emoji=False, highlight=False)


def show(message: str, *, stderr: bool = False) -> None:
    _console(stderr=stderr).print(_printable(message), soft_wrap=True)


def note(message: str) -> None:
    show(message, stderr=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    show(f"warning: {explained(message)}", stderr=True)


def show_error(error: BaseException | str) -> None:
    speak_if(True)
    show(f"error: {explained(error)}", stderr=True)


def explained(error: BaseException | str) -> str:
    """On one line, with the flags that would mend it."""
    settings = settings_of(error)
    hint = f" (see {', '.join(map(flag, settings))})" if settings else ""
    if isinstance(error, OSError) and error.filename and error.strerror:
        error = f"{error.filename}: {error.strerror}"
    return f"{_one_line(error) or type(error).__name__}{hint}"


def flag(setting: str) -> str:
    """What the command line calls one of the library's settings."""
    return _NOT_FLAGS.get(setting) or "--" + setting.replace("_", "-")


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, text: int) -> None:
    """The first `text` columns hold words, and the rest figures."""
    columns = [
        Column(header, justify="left" if index < text else "right", overflow="fold")
        for index, header in enumerate(headers)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(_printable(cell).replace("\n", "\\n") for cell in row))
    _console().print(table)


def percentage(score: float | None) -> str:
    return "-" if score is None else f"{score:.2f}"


def count(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number} {noun if number == 1 else plural}"


def some_names(names: Sequence[str], of: str = "classes") -> str:
    return ", ".join(names) if len(names) <= _NAMES_SHOWN else f"{len(names)} {of}"


class ConsoleProgress(Progress):
    """Notes always; bars only on a terminal."""

    def note(self, message: str) -> None:
        note(explained(message) if settings_of(message) else message)

    def busy(self, label: str) -> AbstractContextManager[object]:
        console = _terminal()
        return console.status(label) if console else nullcontext()

    def track(self, items: Iterable[T], label: str, total: int) -> Iterable[T]:
        console = _terminal()
        return _with_bar(items, label, total, console) if console else items


def _with_bar(items: Iterable[T], label: str, total: int, console: Console) -> Iterator[T]:
    done = 0
    with Bars(console=console, transient=True) as bars:
        bar = bars.add_task(label, total=total)
        with following(lambda share: bars.update(bar, completed=done + share)):
            for item in items:
                yield item
                bars.update(bar, completed=(done := done + 1))


def _terminal() -> Console | None:
    console = _console(stderr=True)
    return console if console.is_terminal and not console.quiet else None


def _printable(text: str) -> str:
    """A name must not steer the terminal, nor fail in its encoding."""
    encoding = _console().encoding
    return text.translate(_CONTROLS).encode(encoding, "backslashreplace").decode(encoding)


def _one_line(message: object) -> str:
    return " ".join(line.strip() for line in str(message).splitlines())
