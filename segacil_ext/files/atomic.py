"""Writes that leave the old file or the new one, whenever the process dies."""

import errno
import os
import platform
import re
import secrets
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

# A file that is being written is named for its machine and its process.
_PARTIAL = re.compile(r"\.([0-9a-f]{8})([0-9a-f]{8})[0-9a-f]{0,8}\.partial")
_ABANDONED_AFTER = 3600  # seconds; no writer takes that long


def write_file(path: StrPath, *pieces: bytes | memoryview, durable: bool = True) -> None:
    """Replaces `path` whole, or not at all. A durable write also survives a power cut.

    It takes bytes, so that no other library's writer can pass over a short write.
    """
    target = writable(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    if durable:  # the others come by the thousand, and their callers sweep once
        remove_partial_files(target.parent)
    temporary = partial_in(target.parent)
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.writelines(pieces)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        temporary.replace(target)
        if durable and os.name == "posix":  # Windows opens no folder, and logs a rename itself
            _flush_folder(target.parent)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)


def writable(path: StrPath) -> Path:
    """Where a write to `path` lands. A rename would replace even a file that is read-only."""
    target = real_path(path)
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(f"{path} is read-only, so it stays as it is; work on a copy")
    return target


def real_path(path: StrPath) -> Path:
    """`Path.resolve`, but a loop of symbolic links is the system's error in every Python."""
    try:
        Path(path).stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise
    return Path(os.path.realpath(path))


def stamp_of(path: Path) -> tuple[int, ...]:
    """It changes whenever the file does."""
    status = path.stat() if path.exists() else None
    return (status.st_mtime_ns, status.st_ctime_ns, status.st_size) if status else ()


def partial_in(folder: Path) -> Path:
    """A new name for a file or a folder, which is swept away if this process dies."""
    return folder / f".{_machine()}{os.getpid():08x}{secrets.token_hex(4)}.partial"


def remove_partial_files(folder: Path) -> None:
    """Deletes what killed writers have left in `folder`."""
    for path in folder.glob(".*.partial"):
        if found := _PARTIAL.fullmatch(path.name):
            with suppress(OSError):
                died = found[1] == _machine() and not _is_running(int(found[2], 16))
                if died or time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)


def _machine() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def _is_running(process: int) -> bool:
    import psutil

    return process < 2**31 and psutil.pid_exists(process)


def _flush_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
