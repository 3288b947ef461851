"""The owner of an output folder. It replaces or deletes only what it wrote and nobody has changed.

Files are written in a hidden staging folder. A commit gathers them with the next manifest, and
takes effect by one rename. Whoever holds the lock next finishes a commit that a kill has cut short.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from typing import Self

from filelock import FileLock

from segacil_ext.errors import about
from segacil_ext.files.atomic import (
    partial_in,
    real_path,
    remove_partial_files,
    writable,
    write_file,
)
from segacil_ext.outputs import earlier
from segacil_ext.outputs.geotiffs import SIDECAR
from segacil_ext.outputs.manifest import FILE, Manifest

BACKUP = ".segacil.earlier"


class OutputFolder:
    """Several commands may fill one at once. `setting` is the one that would choose another."""

    def __init__(self, root: Path, setting: str = "out") -> None:
        self.root, self._setting = root, setting
        self.staging, self._committed = partial_in(root), root / ".segacil.commit"
        self.manifest = Manifest()

    def __enter__(self) -> Self:
        if real_path(self.root).exists():
            remove_partial_files(self.root)
            with self._locked():
                pass
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)

    def is_ours(self, name: str) -> bool:
        if not (path := self.root / name).is_file():
            return False
        written = self.manifest.hashes.get(name)
        if name.endswith(SIDECAR):  # a GIS adds its statistics to one, just by showing the map
            return bool(written) or self.is_ours(name.removesuffix(SIDECAR))
        return _hash(path) == written if written else earlier.is_untouched(path)

    def is_free(self, name: str) -> bool:
        return not os.path.lexists(self.root / name) or self.is_ours(name)

    def require_free(self, name: str) -> None:
        place = writable(path := self.root / name).parent
        if not os.access(above := next(filter(Path.exists, (place, *place.parents))), os.W_OK):
            raise self.refusal(above, "is read-only")
        if not above.is_dir():
            raise self.refusal(above, "is not a folder")
        if not self.is_free(name):
            known = name in self.manifest.hashes
            fault = "has been changed since it was written" if known else "is no earlier output"
            raise self.refusal(path, f"{fault}, and would be lost")

    def refusal(self, path: Path, fault: str) -> OSError:
        return about(FileExistsError(f"{path} {fault}; move it, or write elsewhere"), self._setting)

    @contextmanager
    def commit(self) -> Iterator[tuple[Manifest, dict[str, Path]]]:
        """Yields the next manifest, to change, and a place for the staged file of each name. A file
        that the manifest ceases to list is deleted."""
        with self._locked():
            manifest, staged = deepcopy(self.manifest), dict[str, Path]()
            yield manifest, staged
            shutil.rmtree(gathered := self.staging / self._committed.name, ignore_errors=True)
            for name, path in staged.items():
                manifest.hashes[name] = _hash(path)
                _move(path, gathered / name)
            manifest.write(gathered)
            try:
                gathered.rename(self._committed)
                self._finish()
            except KeyboardInterrupt:
                self._finish()
                raise

    def put(self, files: Mapping[str, Path]) -> None:
        """Commits staged files that belong to no image."""
        with self.commit() as (manifest, staged):
            for name, path in files.items():
                if not ((self.root / name).is_file() and _hash(self.root / name) == _hash(path)):
                    self.require_free(name)
                if any(name in entry.files for entry in manifest.images.values()):
                    raise self.refusal(self.root / name, "is a prediction, and would be lost")
            staged |= files

    def back_up(self, names: Iterable[str]) -> None:
        """The first copy of each stays."""
        for name in names:
            if (self.root / name).is_file() and not (copy := self.root / BACKUP / name).exists():
                write_file(copy, (self.root / name).read_bytes(), durable=False)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with FileLock(self.root / ".segacil.lock", mode=0o666):  # colleagues share folders
            is_listed = (self.root / FILE).exists()
            self.manifest = (Manifest.read if is_listed else earlier.manifest_of)(self.root)
            self._finish()
            yield

    def _finish(self) -> None:
        if (self._committed / FILE).exists():
            manifest = Manifest.read(self._committed)
            for name in filter(self.is_ours, self.manifest.files - manifest.files):
                (self.root / name).unlink()
                with suppress(OSError):  # at the first folder that is not empty
                    for folder in Path(name).parents[:-1]:
                        (self.root / folder).rmdir()
            for name in manifest.hashes:
                if (self._committed / name).exists() and self.is_free(name):
                    _move(self._committed / name, real_path(self.root / name))
            (self._committed / FILE).replace(self.root / FILE)
            self.manifest = manifest
        shutil.rmtree(self._committed, ignore_errors=True)


@contextmanager
def output_file(path: Path, setting: str) -> Iterator[Path]:
    """Yields where to write. What the block writes there then takes the place of `path`."""
    target = real_path(path) if path.is_symlink() else path
    writable(path)
    with OutputFolder(target.parent, setting) as folder:
        folder.require_free(target.name)
        yield (staged := folder.staging / path.name)
        if staged.exists():
            folder.put({target.name: staged})


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        shutil.copymode(target, source)
    shutil.move(source, target)  # a link may lead to another disk


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
