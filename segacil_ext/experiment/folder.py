"""A run's output folder: its files, its lock, and whose run it is."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from segacil_ext.errors import about
from segacil_ext.experiment.results import BEFORE_THEY_WERE_SETTINGS, FILE, Json
from segacil_ext.files.atomic import write_file
from segacil_ext.segmenter.record import ENCODER_FILE, MODEL_FILE


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.results = root / FILE
        self.model = root / MODEL_FILE
        self.encoder = root / ENCODER_FILE
        self.checkpoint = root / "checkpoint.safetensors"
        self.plot = root / "miou.png"
        self.examples = root / "examples.png"
        self.cache = root / "cache"

    @contextmanager
    def claimed(self, config: Json) -> Iterator[None]:
        """Holds the folder for the run with this config, or refuses and says why."""
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.root / ".lock").acquire(timeout=0)
        except Timeout:
            raise OSError(f"another run is working in {self.root}") from None
        with lock:
            self._check(config)
            yield

    def write_results(self, results: Json) -> None:
        write_file(self.results, (json.dumps(results, indent=2, allow_nan=False) + "\n").encode())

    def begun(self) -> Json:
        """The config of the run that has begun here, if one has."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            if self._work():
                return BEFORE_THEY_WERE_SETTINGS | dict(
                    json.loads(self.results.read_bytes())["config"]
                )
        return {}

    def _work(self) -> list[Path]:
        return [path for path in (self.model, self.encoder, self.checkpoint) if path.exists()]

    def _check(self, config: Json) -> None:
        work = self._work()
        if not self.results.exists():
            if found := [*work, *filter(Path.exists, (self.plot, self.examples))]:
                raise _taken(f"{found[0]} is not part of a run; choose another folder")
            return
        try:
            earlier = json.loads(self.results.read_bytes())
            begun = BEFORE_THEY_WERE_SETTINGS | earlier["config"]
            differences = _differences(begun, json.loads(json.dumps(config)))
            finished_steps = earlier["steps"]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _taken(f"{self.results} is not a run's; choose another folder") from None
        # A run that failed before it had anything to show can be started in another way.
        if differences and (work or finished_steps):
            raise _taken(
                f"{self.root} holds a run with other settings: {'; '.join(differences)}. "
                "Choose another folder, or repeat its settings to resume it"
            )


def _taken(message: str) -> ValueError:
    return about(ValueError(message), "out")


def _differences(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    # Files may move: where there is a hash of the contents, it stands for the path.
    hashed = {
        key.removesuffix("_sha256") for key in earlier.keys() & now if key.endswith("_sha256")
    }
    hashed |= {"val"} if "data" in hashed else set()
    differences = []
    for key, value in now.items():
        if key in hashed or earlier.get(key) == value:
            continue
        if key.endswith("_sha256"):
            name = key.removesuffix("_sha256")
            differences.append(f"the contents of {name} differ from {earlier.get(name)} as it was")
        else:
            differences.append(f"{key} was {earlier.get(key)!r} and is now {value!r}")
    return differences
