"""The container of every file that we save: safetensors, a kind, a version and a checksum."""

import json
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from segacil_ext.files.atomic import StrPath, write_file
from segacil_ext.files.header import PREFIX, VERSIONS, Header, blaming, open_header

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Contents:
    """Tensors, and the settings that go with them as JSON."""

    tensors: Tensors
    settings: dict[str, Any]

    @classmethod
    def join(cls, parts: Mapping[str, "Contents"], **settings: Any) -> "Contents":
        tensors = {
            f"{name}.{k}": v for name, part in parts.items() for k, v in part.tensors.items()
        }
        return cls(tensors, {**settings, **{name: part.settings for name, part in parts.items()}})

    def part(self, name: str) -> "Contents":
        prefix = f"{name}."
        own = {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}
        return Contents(own, self.settings[name])

    def with_parts(self, **parts: "Contents") -> "Contents":
        others = {k: v for k, v in self.tensors.items() if k.partition(".")[0] not in parts}
        joined = Contents.join(parts, **self.settings)
        return Contents(others | joined.tensors, joined.settings)


@dataclass(frozen=True)
class Format:
    kind: str  # a key of `VERSIONS`
    upgrades: Sequence[Callable[[Contents], Contents]] = ()  # from version 1 to 2, and so on

    def save(self, path: StrPath, contents: Contents, *, durable: bool = True) -> None:
        tensors = {name: t.detach().cpu().contiguous() for name, t in contents.tensors.items()}
        settings = json.dumps(contents.settings)
        running = _running_checksum(settings, tensors)
        metadata = {
            "format": PREFIX + self.kind,
            "format_version": str(VERSIONS[self.kind]),
            "settings": settings,
            "crc32": running[-1],
            "running_crc32": " ".join(running),
        }
        write_file(path, *_pieces(tensors, metadata), durable=durable)

    @contextmanager
    def open(
        self, path: StrPath, unwanted: Callable[[list[str]], Collection[str]] | None = None
    ) -> Iterator[Contents]:
        """Yields the contents as the present version has them, less the `unwanted` tensors."""
        with open_header(path, "pt") as header:
            header.require(self.kind)
            settings = header.settings()
            contents = Contents(_read(header, unwanted(header.names) if unwanted else ()), settings)
        with blaming(path):
            for upgrade in self.upgrades[header.version - 1 :]:
                contents = upgrade(contents)
            yield contents


def raw_bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


def as_tensor(data: bytes) -> Tensor:
    return torch.from_numpy(np.frombuffer(data, np.uint8).copy())


def packed(value: object) -> Tensor:
    """As compressed JSON."""
    return as_tensor(zlib.compress(json.dumps(value).encode()))


def unpacked(tensor: Tensor) -> Any:
    return json.loads(zlib.decompress(raw_bytes(tensor)))


def _pieces(tensors: Tensors, metadata: dict[str, str]) -> list[bytes | memoryview]:
    """The file, with the tensors where they lie. safetensors would copy them twice, or else write
    a temporary file that a kill leaves behind. So it is given empty ones, and makes the header."""
    header = json.loads(save({name: t.new_empty(0) for name, t in tensors.items()}, metadata)[8:])
    names, end = sorted(tensors, key=lambda name: (-tensors[name].element_size(), name)), 0
    for name in names:
        offsets = end, (end := end + tensors[name].nbytes)
        header[name] |= {"shape": tensors[name].shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *(raw_bytes(tensors[name]) for name in names)]


def _read(header: Header, unwanted: Collection[str]) -> Tensors:
    names, mapped = header.names, header.file.get_tensor
    # The copies do not depend on the file's mapping, which a later write could spoil.
    tensors = {name: mapped(name).clone() for name in names if name not in unwanted}
    if header.checks_parts:
        for part, name in enumerate(names, 1):
            if name in tensors:
                header.check(part, raw_bytes(tensors[name]))
        return tensors
    every = {name: tensors[name] if name in tensors else mapped(name) for name in names}
    if _running_checksum(header.metadata["settings"], every)[-1] != header.metadata.get("crc32"):
        raise header.damaged()
    return tensors


def _running_checksum(settings: str, tensors: Tensors) -> list[str]:
    running = [zlib.crc32(settings.encode())]
    for name in sorted(tensors):
        running.append(zlib.crc32(raw_bytes(tensors[name]), running[-1]))
    return [f"{value:08x}" for value in running]
