"""Opening a model file to use it, and holding a file to change it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from segacil_ext.errors import about
from segacil_ext.files.atomic import real_path, writable
from segacil_ext.files.header import open_header
from segacil_ext.labels.classes import check_limit
from segacil_ext.labels.habits import Habit
from segacil_ext.progress import Progress
from segacil_ext.segmenter import Segmenter
from segacil_ext.settings import OBJECTS, ImageSettings, ModelSettings
from segacil_ext.workflows.devices import choose_device


def reading_of(path: Path) -> tuple[list[Habit], bool]:
    """A model's habits, and whether it has objects. Only its header is read."""
    with (
        suppress(OSError, ValueError, KeyError),
        open_header(path) as header,
    ):  # loading tells of it
        saved = header.settings()
        return [Habit(*habit) for habit in saved["habits"]], saved["settings"][
            "emphasis"
        ] == OBJECTS
    return [], False


def open_to_predict(
    path: Path,
    device_name: str | None,
    balance: float | None = None,
    scale: float | None = None,
    range: tuple[float, float] | None = None,
) -> Segmenter:
    device = choose_device(device_name)
    return adjusted(Segmenter.open(path, to_predict=True), balance, scale, range).to(device)


def adjusted(
    model: Segmenter, balance: float | None, scale: float | None, range: tuple[float, float] | None
) -> Segmenter:
    """For one command. None is as the model has it."""
    check_limit(model.class_names)
    model.head.adjust(balance=balance)
    if scale is not None:
        model.scale = ModelSettings(scale=scale).scale
    if range is not None:
        checked = ImageSettings(range=range).range or range
        model.intake = replace(model.intake, ranges=[checked] * (model.intake.bands or 3))
    return model


def save_solved(model: Segmenter, path: Path, progress: Progress) -> None:
    """With its weights, so that no reader has to solve for them."""
    with progress.busy("Solving and saving"):
        model.head.prepare()
        model.save(path)


@contextmanager
def editing(path: Path, progress: Progress) -> Iterator[Segmenter]:
    """Yields the model, and saves it if the block succeeds."""
    path.stat()  # before a lock is made beside a file that is not there
    with holding(path, progress):
        model = Segmenter.load(path)
        yield model
        save_solved(model, path, progress)


@contextmanager
def holding(path: Path, progress: Progress) -> Iterator[None]:
    """Waits until no other command is changing this file, and keeps them out."""
    if real_path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file, such as model.safetensors")
    target = writable(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        progress.note(f"Waiting for another command that is changing {path}")
        held = lock.acquire()
    with held:
        yield


def refuse_to_overwrite(path: Path, setting: str) -> None:
    if real_path(path).exists():
        raise about(FileExistsError(f"{path} exists; give a new name, or delete it"), setting)
