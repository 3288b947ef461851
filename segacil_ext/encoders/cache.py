"""Features on disk, so that an image is encoded once for each encoder."""

import hashlib
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor, nn

from segacil_ext.encoders.base import Encoder, device_of
from segacil_ext.encoders.identity import fingerprint
from segacil_ext.encoders.running import encode
from segacil_ext.errors import warn
from segacil_ext.files.atomic import remove_partial_files
from segacil_ext.files.container import Contents, Format, raw_bytes
from segacil_ext.ops.devices import moved, with_float64

FORMAT = Format("features")
_ARITHMETIC = 1  # raise it when our own code comes to give other features
_SUFFIX = ".features"
_OVERHEAD = 1024  # more than an entry's header
_KEEP_FREE = 2 * 10**9  # the run's own files come before the cache


def folder_or(own: Path) -> Path:
    """The folder that the environment names, or else a run's or a project's own.

    Features were once kept in the user's cache folder, where they outlived their images. Those go.
    """
    from platformdirs import user_cache_path

    if named := os.environ.get("SEGACIL_CACHE_DIR"):
        return Path(named)
    with suppress(OSError):
        for path in _sizes_oldest_first(shared := user_cache_path("segacil_ext") / "features"):
            path.unlink(missing_ok=True)
        remove_partial_files(shared)
        shared.rmdir()
        shared.parent.rmdir()
    return own


class FeatureCache:
    """`encode` for one encoder, remembered. Entries are the exact features, with a checksum.

    The least recently used entries make room, but never those that this object has used: a pass
    over more images than fit would otherwise evict each entry just before its next use.
    """

    def __init__(
        self,
        encoder: nn.Module,
        folder: Path,
        limit: int,
        workers: int = 1,
        owner: Path | None = None,
    ) -> None:
        """Each of `workers` that fill the folder together reckons that the others write as much.
        Nothing is stored while the folder `owner` is away, since that would make it anew."""
        self._workers, self._owner = workers, owner
        self._encoder, self._folder, self._limit = encoder, folder, limit
        self._identity = f"{fingerprint(encoder)} {_arithmetic(encoder)}"
        self._writable = True
        remove_partial_files(folder)
        self._evictable = _sizes_oldest_first(folder)
        self._size = sum(self._evictable.values())
        self._make_room(0)

    def __call__(self, images: Sequence[Tensor]) -> list[Tensor]:
        paths = [self._path(image) for image in images]
        found = {path: self._read(path) for path in paths}
        missing = {p: image for p, image in zip(paths, images, strict=True) if found[p] is None}
        made = dict(zip(missing, encode(self._encoder, list(missing.values())), strict=True))
        for path, features in made.items():
            if self._writable and (self._owner is None or self._owner.exists()):
                self._store(path, features)
        return [
            made[path] if (kept := found[path]) is None else moved(kept, self._device(image))
            for path, image in zip(paths, images, strict=True)
        ]

    def _device(self, image: Tensor) -> torch.device:
        return with_float64(device_of(self._encoder, image.device))

    def _path(self, image: Tensor) -> Path:
        digest = hashlib.sha256(f"{self._identity} {image.dtype} {tuple(image.shape)}".encode())
        digest.update(raw_bytes(image))
        return self._folder / (digest.hexdigest() + _SUFFIX)

    def _read(self, path: Path) -> Tensor | None:
        self._evictable.pop(path, None)
        with suppress(OSError, ValueError), FORMAT.open(path) as contents:  # absent or damaged
            with suppress(OSError):
                os.utime(path, ns=(time.time_ns(),) * 2)
            return contents.tensors["features"]
        return None

    def _store(self, path: Path, features: Tensor) -> None:
        size = (features.nbytes + _OVERHEAD) * self._workers
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if not self._make_room(size):
                self._give_up(f"it has reached its limit of {self._limit / 1e9:g} GB")
            elif shutil.disk_usage(self._folder).free < size + _KEEP_FREE:
                self._give_up("the disk is nearly full")
            else:
                FORMAT.save(path, Contents({"features": features}, {}), durable=False)
                self._size += size
        except OSError as error:
            self._give_up(str(error))

    def _make_room(self, size: int) -> bool:
        while self._size + size > self._limit and self._evictable:
            oldest = next(iter(self._evictable))
            self._size -= self._evictable.pop(oldest)
            with suppress(OSError):
                oldest.unlink()
        return self._size + size <= self._limit

    def _give_up(self, reason: str) -> None:
        self._writable = False
        warn(f"no more features are cached in {self._folder}: {reason}. Results are unaffected")


def _arithmetic(encoder: nn.Module) -> str:
    """What else can change the last bits of a feature, and so belongs in its key."""
    device = device_of(encoder, torch.device("cpu"))
    if device.type == "cuda":
        unit = f"{torch.cuda.get_device_name(device)} {torch.backends.cudnn.version()}"
    else:
        unit = f"{torch.backends.cpu.get_cpu_capability()} {torch.get_num_threads()}"
    spec = encoder.spec if isinstance(encoder, Encoder) else None
    own = spec and (spec.precision, spec.mean, spec.std)
    return f"{_ARITHMETIC} {torch.__version__} {device.type} {unit} {own}"


def _sizes_oldest_first(folder: Path) -> dict[Path, int]:
    found = []
    for path in folder.glob("[0-9a-f]" * 64 + _SUFFIX):
        with suppress(OSError):  # another process may be evicting too
            status = path.stat()
            found.append((status.st_mtime_ns, path, status.st_size))
    return {path: size for _, path, size in sorted(found)}
