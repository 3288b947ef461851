"""Published weights, from the Hugging Face Hub or its cache. Only JSON and safetensors come."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

_CONFIG, WEIGHTS = "config.json", "model.safetensors"
_COMMIT = re.compile("[0-9a-f]{40}")


@dataclass(frozen=True)
class Snapshot:
    """One revision of a repository, on disk."""

    repository: str
    revision: str | None
    folder: Path
    weights: list[Path]
    sha256: str

    @property
    def origin(self) -> dict[str, Any]:
        """Its part of an `EncoderSpec`."""
        return {"repository": self.repository, "revision": self.revision, "sha256": self.sha256}

    def read(self, name: str = _CONFIG) -> dict[str, Any]:
        return _read_json(download(self.repository, name, self.revision))


def fetch(repository: str, revision: str | None = None) -> Snapshot:
    """That revision or, failing that, the newest: a mirror may have no other. The hash tells."""
    if revision:
        with suppress(_AbsentError):
            return _snapshot(repository, revision)
    return _snapshot(repository, None)


class _AbsentError(OSError):
    """The file is not on the Hub, or the Hub cannot be reached."""


def _snapshot(repository: str, revision: str | None) -> Snapshot:
    folder = download(repository, _CONFIG, revision).parent
    # Every file comes from one commit, which the client tells only by this name.
    revision = folder.name if _COMMIT.fullmatch(folder.name) else revision
    try:
        weights = [download(repository, WEIGHTS, revision)]
    except _AbsentError as error:
        try:
            index = _read_json(download(repository, f"{WEIGHTS}.index.json", revision))
        except _AbsentError:
            raise _AbsentError(f"{error} (only weights in safetensors are read)") from error
        names = sorted(set(index["weight_map"].values()))
        weights = [download(repository, name, revision) for name in names]
    first, *others = map(_checked_hash, weights)
    sha256 = hashlib.sha256("".join([first, *others]).encode()).hexdigest() if others else first
    return Snapshot(repository, revision, folder, weights, sha256)


def download(repository: str, name: str, revision: str | None) -> Path:
    """A file of a commit never changes, and the client takes a quarter of a second to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    own = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    if (
        _COMMIT.fullmatch(revision or "")
        and (path := own / f"snapshots/{revision}/{name}").exists()
    ):
        return path

    from huggingface_hub import errors, hf_hub_download

    absent = errors.EntryNotFoundError, errors.HfHubHTTPError, errors.OfflineModeIsEnabled
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except errors.HFValidationError as error:
        raise ValueError(f"{repository!r} is no name of the form OWNER/MODEL") from error
    except absent as error:
        raise _AbsentError(
            f"cannot download {repository}'s {name} from the Hugging Face Hub: {error}"
        ) from error
    except Exception as error:  # each of the Hub's transports has classes of its own
        raise OSError(
            f"the download of {repository}'s {name} broke off ({error}); "
            "check the connection and the free disk space, and try again"
        ) from error


def _checked_hash(path: Path) -> str:
    try:
        with safe_open(path, framework="numpy"), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except SafetensorError as error:
        raise damaged(path) from error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise damaged(path) from error


def damaged(path: Path) -> ValueError:
    return ValueError(
        f"the download {path.name} is incomplete or damaged; "
        f"delete {path.resolve()} to fetch it again"
    )
