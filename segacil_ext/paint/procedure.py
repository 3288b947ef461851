"""How the painted folder becomes a model. The page's preview, the export and the command that the
page shows all follow one `Procedure`."""

import filecmp
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from segacil_ext.errors import about
from segacil_ext.files.atomic import write_file
from segacil_ext.labels.classes import check_limit, name_key
from segacil_ext.labels.dataset import Dataset
from segacil_ext.labels.findings import Findings
from segacil_ext.paint.classes import Classes
from segacil_ext.paint.project import CACHE, Project
from segacil_ext.raster.intake import Intake
from segacil_ext.settings import (
    ImageSettings,
    LearnSettings,
    MaskSettings,
    PaintSettings,
    Resources,
    is_encoder_name,
)

if TYPE_CHECKING:
    from segacil_ext.segmenter import Segmenter

_OF_THE_ENCODER = "encoder", "encoder_precision", "scale"


class Rename(NamedTuple):
    old: str
    new: str
    join: bool = False


@dataclass(frozen=True)
class Procedure:
    """Copy `start`, if there is one, rename its classes, and have it learn `folder`."""

    folder: Path
    start: Path | None
    renames: tuple[Rename, ...]
    settings: LearnSettings

    def model(self, device_name: str | None) -> "Segmenter":
        """As it is before it learns."""
        from segacil_ext.segmenter import Segmenter
        from segacil_ext.team import Team
        from segacil_ext.workflows.devices import choose_device
        from segacil_ext.workflows.learn import first_model

        device = choose_device(device_name)
        model = (
            Segmenter.load(self.start) if self.start else first_model(self.settings, device, Team())
        )
        for rename in self.renames:
            model.rename(*rename)
        model.to(device)
        return _with_cache(model, self.folder)


def _with_cache(model: "Segmenter", folder: Path) -> "Segmenter":
    from segacil_ext.encoders import cache

    limit = int(Resources.cache_size * 1e9)
    model.cache = cache.FeatureCache(
        model.encoder, cache.folder_or(folder / CACHE), limit, owner=folder
    )
    return model


def procedure_for(project: Project, classes: Classes, start: "Segmenter | None") -> Procedure:
    images = project.intake.settings()
    if start is None:
        own = {
            name: project.settings[name]
            for name in (*_OF_THE_ENCODER, "emphasis")
            if name in project.settings
        }
        return Procedure(
            project.root, None, (), LearnSettings(**own, features="pixels", images=images)
        )
    gaps = start.history.has_gaps(start.head)
    images = ImageSettings() if start.intake.ranges else replace(images, channels=None)
    settings = LearnSettings(again=gaps, replace=not gaps, images=images)
    return Procedure(
        project.root, project.start, tuple(_renames(start.class_names, classes)), settings
    )


def remember(project: Project, asked: PaintSettings) -> MaskSettings:
    """What is asked for takes the place of what was. Returns how the user's masks are read."""
    given = {name: value for name in _OF_THE_ENCODER if (value := getattr(asked, name))}
    if given and (asked.model or project.start.exists()):
        message = f"the model that is painted on ({asked.model or project.start}) has its own"
        raise about(ValueError(f"{message} encoder and scale; leave them out"), *given)
    if asked.encoder and not is_encoder_name(asked.encoder):
        given["encoder"] = str(Path(asked.encoder).absolute())
    if asked.encoder:
        project.settings.pop("encoder_precision", None)
    if asked.masks != MaskSettings():
        given["masks"] = asdict(asked.masks)
    if asked.images != ImageSettings():
        project.intake = Intake()
    project.settings |= given
    return MaskSettings(**project.settings.get("masks", {}))


def starting_model(
    project: Project, asked: PaintSettings, findings: Findings
) -> "Segmenter | None":
    """The project keeps a copy, so that its strokes still fit if the user's file moves on."""
    if not (path := asked.model or (project.start if project.start.exists() else None)):
        if project.classes.inherited:  # the copy has been deleted
            project.classes, project.intake = replace(project.classes, inherited=()), Intake()
        return None
    from segacil_ext.head.analytic import exact
    from segacil_ext.segmenter import Segmenter

    model = Segmenter.load(path)
    exact(model.head)
    check_limit(model.class_names)
    if model.intake.ranges or not model.intake.bands:
        model.intake.refuse_other(asked.images)
    model.intake.refuse_other(ImageSettings(asked.images.channels))
    is_new = not (project.start.exists() and filecmp.cmp(path, project.start, shallow=False))
    if is_new or len(project.classes.inherited) != len(model.class_names):
        classes, inherited = replace(project.classes, inherited=()), []
        project.save(classes)  # so that a kill leaves no ids of one model beside another
        content = path.read_bytes()
        if is_new and project.start.exists():  # it may be the only copy
            aside = project.start.rename(project.free_path("start-{}.safetensors"))
            findings.notes.append(f"The model that was painted on before is kept as {aside}")
        write_file(project.start, content)
        for place, (name, colour) in enumerate(zip(model.class_names, model.colours, strict=True)):
            classes, label = classes.matched(name, colour, first=not place)
            inherited.append(label if place else 0)
        project.classes, project.intake = replace(classes, inherited=tuple(inherited)), model.intake
    elif not project.intake.bands:
        project.intake = model.intake
    return _with_cache(model, project.root)


def with_brought(classes: Classes, brought: Dataset | None) -> Classes:
    """With the classes of the user's masks and, whatever comes, a first one."""
    names = brought.classes.names if brought else []
    colours = brought.classes.given_colours if brought else {}
    for place, name in enumerate(names):
        if name not in classes.brought:
            classes, label = classes.matched(name, colours.get(place), first=not place)
            classes = replace(classes, brought={**classes.brought, name: label})
    return classes if classes.table else classes.added("background")[0]


def _renames(names: Sequence[str], classes: Classes) -> Iterator[Rename]:
    kept: dict[int, str] = {}
    for name, label in zip(names, classes.inherited, strict=True):
        if kept.setdefault(label, name) != name:
            yield Rename(name, kept[label], join=True)
    wanted = {label: classes.table.by_id[label].name for label in kept}
    keys = {name_key(name) for name in (*kept.values(), *wanted.values())}
    spare = (one for one in map("renaming {}".format, count(1)) if name_key(one) not in keys)
    for label, name in kept.items():  # one whose name another takes steps aside first
        if any(name_key(new) == name_key(name) for own, new in wanted.items() if own != label):
            kept[label] = next(spare)
            yield Rename(name, kept[label])
    yield from (Rename(kept[label], new) for label, new in wanted.items() if new != kept[label])
