"""The errors that Python has no class for, and what an error is about. It loads without torch."""

import warnings
from typing import TypeVar

E = TypeVar("E", bound=BaseException)


class WorkerError(RuntimeError):
    """Another worker has failed, or cannot be reached."""


def about(error: E, *settings: str) -> E:
    """Marks the settings that would mend `error`. The command line names their flags."""
    vars(error)["settings"] = settings
    return error


def warn(message: str, *settings: str) -> None:
    """A warning for the user, which is `about` those settings."""
    warnings.warn(about(UserWarning(message), *settings), stacklevel=2)


def settings_of(error: BaseException | str) -> tuple[str, ...]:
    """What `about` has marked on this error, or on one that caused it."""
    cause = getattr(error, "__cause__", None)
    return getattr(error, "settings", ()) or (settings_of(cause) if cause else ())
