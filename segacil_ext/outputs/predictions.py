"""One `predict` in an output folder. An image's files and its rows enter together, or not at all,
and take the place of all that the folder held of that image."""

import csv
import io
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from segacil_ext.errors import warn
from segacil_ext.files.atomic import real_path, write_file
from segacil_ext.files.spreadsheets import as_text
from segacil_ext.outputs import objects, sizes
from segacil_ext.outputs.folder import OutputFolder
from segacil_ext.outputs.jobs import Job, folded, numbered
from segacil_ext.outputs.manifest import Entry, Manifest
from segacil_ext.outputs.writer import Legend, Row, Staged, Writer
from segacil_ext.raster.packed import Spool
from segacil_ext.raster.picture import Picture, slice_name
from segacil_ext.raster.windows import Size

# A commit rewrites the tables, so it waits for some seconds, and for many times its own duration.
_LEAST_WAIT, _WAIT_FACTOR = 10, 30


class Predictions:
    """Making one refuses the jobs, if a file would be lost."""

    def __init__(
        self, folder: OutputFolder, jobs: Sequence[Job], kinds: Sequence[type[Writer]]
    ) -> None:
        self.folder, self.jobs, self.kinds = folder, jobs, kinds
        self.written: dict[Job, Entry] = {}
        self.problems: list[Exception] = []  # what is wrong with each image that has no mask
        self._slots = {job: [slot for kind in kinds for slot in kind.slots(job)] for job in jobs}
        self._asked = Counter(folded(n) for job in jobs for n in self._files(job, job.stem))
        self._staged: dict[Job, Staged] = {}
        self._closed, self._whole = Counter[Job](), list[Job]()
        self._model, self._due = "", 0.0

        inputs = {real_path(job.image) for job in jobs}
        for _, _, entry, _ in self._places(folder.manifest, jobs):
            for name in entry.files:
                if real_path(path := folder.root / name) in inputs:
                    raise folder.refusal(path, "is an input, and would be lost")
                if self._asked[folded(name)] > 1:
                    raise folder.refusal(path, "would be both a mask and a map")
                folder.require_free(name)

    @contextmanager
    def writing(self, legend: Legend, model: str) -> Iterator[None]:
        """However the block ends, the images that are whole are kept. `model` identifies it."""
        staging = self.folder.staging
        self._staged = {job: Staged(job, legend, staging, Spool(staging)) for job in self.jobs}
        self._model, self._due = model, time.monotonic() + _LEAST_WAIT
        try:
            yield
        finally:
            self._commit()
        others = sum(e.model not in (model, "") for e in self.folder.manifest.images.values())
        if others and self.written:
            warn(f"{self.folder.root} also holds another model's masks, of {others} image(s)")

    def writers(
        self, job: Job, index: int | None, size: Size, picture: Picture | None = None
    ) -> list[Writer]:
        """For one slice, whose `picture` its objects need. Any thread may use them."""
        if picture:
            self._staged[job].pictures[index] = picture
        return [kind(self._staged[job], index, size) for kind in self.kinds]

    def closed(self, job: Job) -> None:
        """The writers of one more of its slices have been closed."""
        self._closed[job] += 1
        if self._closed[job] == len(job.slices):
            for kind in self.kinds:
                kind.finish(self._staged[job])
            self._staged[job].spool.close()
            self._whole.append(job)
        if (started := time.monotonic()) > self._due:
            self._commit()
            now = time.monotonic()
            self._due = now + max(_LEAST_WAIT, _WAIT_FACTOR * (now - started))

    def _files(self, job: Job, stem: str) -> list[str]:
        return [slot.name(stem) for slot in self._slots[job]]

    def _present(self, manifest: Manifest) -> dict[str, Entry]:
        """Without the images of which the user has deleted every file, the tables too."""
        tables = list(manifest.tables.values())
        return {
            name: entry
            for name, entry in manifest.images.items()
            if any((self.folder.root / file).exists() for file in tables + entry.files)
        }

    def _places(
        self, manifest: Manifest, jobs: Sequence[Job]
    ) -> Iterator[tuple[Job, str, Entry, list[str]]]:
        """Each job's name and entry, and the names of the entries that it replaces. Where another
        image has its name, it goes below the name of its own folder."""
        root, images = self.folder.root, self._present(manifest)
        by_key = {key: name for name, entry in images.items() for key in entry.keys}
        holders = {folded(held): name for name, e in images.items() for held in (name, *e.files)}
        for job in jobs:
            own = {by_key[key] for key in job.keys if key in by_key}
            for prefix in _prefixes(job):
                name, files = prefix + job.name, self._files(job, prefix + job.stem)
                met = {holders[key] for key in map(folded, (name, *files)) if key in holders}
                if not prefix and name in images and not images[name].keys:
                    own.add(name)
                is_clear = not prefix or all(
                    folded(file) not in self._asked
                    and (folded(file) in holders or not (root / file).exists())
                    for file in files
                )
                if met <= own and is_clear:
                    break
            holders |= dict.fromkeys(map(folded, (name, *files)), name)
            yield job, name, Entry(prefix + job.stem, files, job.keys, self._model), [*own, name]

    def _commit(self) -> None:
        jobs, self._whole = self._whole, []
        if not jobs:
            return
        folder, tables, entered = self.folder, dict[str, list[Row]](), {}
        with folder.commit() as (manifest, files):
            gone = manifest.images.keys() - self._present(manifest)
            for job, name, entry, replaced in list(self._places(manifest, jobs)):
                staged = self._staged.pop(job)
                try:
                    for file in entry.files:  # again, since a long run leaves time to edit it
                        folder.require_free(file)
                except OSError as error:
                    self.problems.append(error)
                    continue
                gone.update(replaced)
                entered[job] = name, entry
                files |= zip(entry.files, map(staged.path, self._slots[job]), strict=True)
                for table, rows in staged.rows.items():
                    tables.setdefault(table, []).extend(
                        {"image": as_text(slice_name(name, index)), **row}
                        for index in job.slices
                        for row in rows[index]
                    )
            for name in gone & manifest.images.keys():
                if not (old := manifest.images.pop(name)).keys:  # it may be of another image
                    folder.back_up([*old.files, *manifest.tables.values()])
                for file in old.files:
                    manifest.hashes.pop(file, None)
            manifest.images |= entered.values()
            for table in {*tables, *manifest.tables}:
                every = self._take_rows(manifest, table, gone) + tables.get(table, [])
                if table == objects.TABLE:
                    files |= self._plot(manifest, every)
                if not every and table not in tables:
                    del manifest.tables[table]
                    continue
                name = manifest.tables[table] = self._table_file(table)
                always = objects.COLUMNS if table == objects.TABLE else ()
                files[name] = _save_table(every, folder.staging / name, always)
        self.written |= {job: entry for job, (_, entry) in entered.items()}

    def _plot(self, manifest: Manifest, rows: Sequence[Row]) -> dict[str, Path]:
        if not self.folder.is_free(sizes.FILE):
            warn(f"{self.folder.root / sizes.FILE} is not as predict left it, so it stays")
            return {}
        manifest.hashes.pop(sizes.FILE, None)
        return (
            {sizes.FILE: sizes.plot_sizes(rows, self.folder.staging / sizes.FILE)} if rows else {}
        )

    def _take_rows(self, manifest: Manifest, table: str, but: set[str]) -> list[Row]:
        name, cells = manifest.tables.get(table), set(map(as_text, but))
        if name is None or not self.folder.is_ours(name):
            return []
        manifest.hashes.pop(name, None)
        with (self.folder.root / name).open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file)
            return [row for row in rows if re.sub(r"\[\d+]$", "", row["image"]) not in cells]

    def _table_file(self, table: str) -> str:
        """TABLE.csv, unless that is someone else's or has been changed: then TABLE-2.csv."""
        names = (f"{stem}.csv" for stem in numbered(table))
        if (name := next(filter(self.folder.is_free, names))) != f"{table}.csv":
            warn(
                f"{self.folder.root / table}.csv is not as predict left it, so it stays, and the "
                f"{table} are in {name}"
            )
        return name


def _prefixes(job: Job) -> Iterator[str]:
    yield ""
    above = real_path(job.image.parents[job.stem.count("/")]).name.lstrip(".") or "images"
    yield from (f"{name}/" for name in numbered(above))


def _save_table(rows: Sequence[Row], path: Path, always: Sequence[str]) -> Path:
    """A column with no value is left out. Excel takes a file for UTF-8 only if it is marked so."""
    filled = {column for row in rows for column, value in row.items() if value}
    filled |= {"unit"} if "area" in filled else set()
    columns = dict.fromkeys(column for row in reversed(rows) for column in row if column in filled)
    columns = dict.fromkeys(always) | columns
    writer = csv.DictWriter(text := io.StringIO(newline=""), list(columns), extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    write_file(path, text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig"))
    return path
