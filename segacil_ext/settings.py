"""Every setting, with its default and its bounds. It loads without torch, so that help is quick."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from segacil_ext.errors import about

PRECISIONS = ("int8", "float64")
ENCODER_PRECISIONS = ("int8", "bfloat16", "float32")
SETTINGS = ("sequential", "disjoint", "overlap", "domain")
FUTURE_CLASSES = ("ignore", "background")
FEATURES = {"cells": None, "pixels": 1.0}  # the kinds of row, and the scale of each unless given
OBJECTS = "objects"  # a model with this emphasis learns single objects too
EMPHASES = ("shapes", "bands", "even", OBJECTS)  # of a pixel's row: see features/emphasis.py
NO_ENCODER = "none"

MAX_PIXELS = 80_000_000  # of an image that is held whole
MAX_TIFF_PIXELS = 2**36  # of one that is read in windows
MAX_LABELLED_PIXELS = 2**32  # the ledger counts the pixels between two rows in 32 bits
MAX_BANDS = 16
MAX_SLICES = 50_000  # of a stack

Order = tuple[str, ...] | int  # names or ids, or the seed of a shuffle

Scale = float | Sequence[float]

_LARGEST_SCALE, _MOST_SCALES = 8, 5
NEEDED_PIXELS = 224**2  # the smallest size at which published networks are trained
_LONGEST_SIDE = 2**14  # a square of it is far past the limit of an image's pixels
_LARGEST_FLOAT32 = 3.4e38


def integer(name: str, value: object, low: int, high: float = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= int(value) <= high:
        bounds = (
            f"at least {low}" if int(value) < low and high >= 2**31 - 1 else f"from {low} to {high}"
        )
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return int(value)


def real(name: str, value: object, high: float = math.inf, *, positive: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not (0 <= number <= high and math.isfinite(number)) or (positive and number == 0):
        low = "above 0" if positive else "at least 0"
        top = "finite" if high == math.inf else f"at most {high:g}"
        raise ValueError(f"{name} must be {low} and {top}, not {value}")
    return number


def choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


@dataclass(frozen=True)
class HeadSettings:
    width: int = 8192
    gamma: float = 1.0
    precision: str = "int8"
    seed: int = 0
    balance: float = 0.1

    def __post_init__(self) -> None:
        choice("precision", self.precision, PRECISIONS)
        vars(self).update(  # NumPy's numbers become Python's, which JSON can hold
            width=integer("width", self.width, 1),
            gamma=real("gamma", self.gamma, positive=True),
            seed=integer("seed", self.seed, 0, math.inf),
            balance=real("balance", self.balance, 1),
        )


@dataclass(frozen=True)
class ModelSettings:
    """How a `Segmenter` makes rows, labels them and scores."""

    pseudo_labels: bool = True
    tau: float | None = None
    calibrate: bool = True
    refine: bool = True
    revisit: bool | None = None  # None: `learn` does, and `fit_step` does not
    ledger: bool = True
    features: str = "cells"
    scale: float | None = None  # None: pixels at the image's own size, or cells of it whole
    propagate: bool = False  # it suits objects in photographs, and harms aerial images
    backfill: bool = True
    # The encoder's scales, as multiples of `scale`. Empty is what is usual for the encoder.
    zooms: tuple[float, ...] | None = None
    emphasis: str = EMPHASES[0]
    polish: bool = True  # smooths the refined probabilities of cells

    def __post_init__(self) -> None:
        choice("features", self.features, FEATURES)
        choice("emphasis", self.emphasis, EMPHASES)
        vars(self).update(zip(("scale", "zooms"), self._scales(), strict=True))
        for name in (
            "pseudo_labels",
            "calibrate",
            "refine",
            "ledger",
            "propagate",
            "backfill",
            "polish",
        ):
            if not isinstance(value := getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, not {value!r}")
        if not isinstance(self.revisit, bool | None):
            raise TypeError(f"revisit must be True, False or None, not {self.revisit!r}")
        if self.revisit and not self.ledger:
            raise about(ValueError("revisit needs the ledger, to know images again"), "ledger")
        if self.tau is not None:
            vars(self)["tau"] = real("tau", self.tau, 1)

    def _scales(self) -> tuple[float | None, tuple[float, ...]]:
        """Of a list, pixels are worked on as near to their own size as it allows, and cells at the
        finest."""
        given: Any = self.scale
        if given is None:
            usual = () if self.is_of_pixels else (1.0,)
            return FEATURES[self.features], usual if self.zooms is None else tuple(self.zooms)
        is_list = isinstance(given, list | tuple)
        scales = sorted(
            {
                real("scale", s, _LARGEST_SCALE, positive=True)
                for s in (given if is_list else [given])
            }
        )
        if not 0 < len(scales) <= _MOST_SCALES or scales[-1] > _LARGEST_SCALE**2 * scales[0]:
            raise ValueError(
                f"give 1 to {_MOST_SCALES} scales, within a factor of {_LARGEST_SCALE**2}"
            )
        if not is_list and self.zooms is not None:
            return scales[0], tuple(self.zooms)
        scale = min(max(1.0, scales[0]), scales[-1]) if self.is_of_pixels else scales[-1]
        return scale, tuple(own / scale for own in scales)

    @property
    def is_of_pixels(self) -> bool:
        return FEATURES[self.features] is not None

    @property
    def kind_of_row(self) -> str:
        """A key of `HEAD_DEFAULTS`."""
        return self.emphasis if self.is_of_pixels else self.features

    @property
    def guesses(self) -> bool:
        """With `revisit`, the caller has promised that no class is left unmarked."""
        return self.pseudo_labels and not self.revisit

    @property
    def backfills(self) -> bool:
        return self.backfill and self.guesses and self.tau is None


def describe_scales(scale: float | None, zooms: Sequence[float] | None) -> str | None:
    """The encoder's, as a command takes them."""
    return (scale and ",".join(f"{scale * zoom:.10g}" for zoom in zooms or (1,))) or None


def checked_min_pixels(min_pixels: int | None, scale: Scale | None) -> int | None:
    """The lower bound also catches a side that is given in place of an area."""
    if min_pixels is None:
        return None
    if scale is not None:
        message = "an image that is worked on in tiles is enlarged by its scale"
        raise about(ValueError(message), "min_pixels", "scale")
    return integer("min_pixels (width times height)", min_pixels, NEEDED_PIXELS, 2048**2)


@dataclass(frozen=True)
class TrainingSettings:
    """The base step's gradient descent. The defaults are the paper's."""

    backbone_weights: str = "torchvision"
    freeze_backbone: bool = False
    output_stride: int = 8
    atrous_rates: tuple[int, ...] | None = None  # None: DeepLabv3's, for the output stride
    epochs: int = 50
    batch_size: int = 16
    crop_size: int = 513
    learning_rate: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 1e-4

    def __post_init__(self) -> None:
        choice("output_stride", self.output_stride, (8, 16))
        for rate in self.atrous_rates or ():
            integer("an atrous rate", rate, 1, _LONGEST_SIDE)
        integer("epochs", self.epochs, 0)
        integer("batch_size", self.batch_size, 1)
        integer("crop_size", self.crop_size, 32, _LONGEST_SIDE)
        real("learning_rate", self.learning_rate, _LARGEST_FLOAT32, positive=True)
        real("momentum", self.momentum, 1)
        real("weight_decay", self.weight_decay, _LARGEST_FLOAT32)


@dataclass(frozen=True)
class ImageSettings:
    """How images are to be read. None leaves it to the model, or to the first step's images."""

    channels: tuple[int, ...] | None = None  # the encoder's three bands, counted from 1
    range: tuple[float, float] | None = None  # the values that are black and white
    band_ranges: tuple[tuple[float, float], ...] | None = None  # the same, for each band
    clip: bool = True  # what lies outside those is black or white, and is not compressed

    def __post_init__(self) -> None:
        if self.channels is not None:
            if len(self.channels) != 3:
                raise ValueError(f"channels must be three bands, not {self.channels}")
            vars(self)["channels"] = tuple(
                integer("a channel", n, 1, MAX_BANDS) for n in self.channels
            )
        if self.range is not None:
            vars(self)["range"] = _rising(self.range)
        if self.band_ranges is not None:
            vars(self)["band_ranges"] = tuple(map(_rising, self.band_ranges))
            if self.range:
                message = "give one range, or one for each band, and not both"
                raise about(ValueError(message), "range", "band_ranges")

    def ranges(self, bands: int) -> tuple[tuple[float, float], ...]:
        """Of each band, or none if they are left open."""
        if self.band_ranges and len(self.band_ranges) != bands:
            message = f"{len(self.band_ranges)} ranges are given for images of {bands} bands"
            raise about(ValueError(message), "band_ranges")
        return self.band_ranges or ((self.range,) * bands if self.range else ())


def _rising(given: tuple[float, float]) -> tuple[float, float]:
    low, high = map(float, given)
    if not -_LARGEST_FLOAT32 < low < high < _LARGEST_FLOAT32:
        raise ValueError(f"the range must be two finite numbers that rise, not {(low, high)}")
    return low, high


@dataclass(frozen=True)
class MaskSettings:
    """What a folder's mask files cannot say for themselves."""

    unlabelled: int | None = None  # the value of pixels that nobody has labelled
    threshold: int | None = None  # with one class, the least value that is the object
    voc_colours: bool = False  # colours are VOC's, for the ids of the class list
    outside: str | None = None  # what lies outside all shapes. None leaves it to the shapes
    objects: bool = False  # with one class, each value may be the number of an object

    def __post_init__(self) -> None:
        for name, least in (("unlabelled", 0), ("threshold", 1)):
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = integer(name, value, least, 65535)
        if self.outside is not None:
            choice("outside", self.outside, ("background", "unlabelled"))
        if self.threshold and (self.unlabelled is not None or self.voc_colours):
            message = "a threshold decides every pixel, so it stands alone"
            raise about(ValueError(message), "threshold")

    @property
    def given(self) -> list[str]:
        """Those that change what a mask's values mean."""
        own = (
            name for name, value in vars(self).items() if value is not getattr(MaskSettings, name)
        )
        return [name for name in own if name != "objects"]


@dataclass(frozen=True)
class RunSettings:
    """All that decides a benchmark run's results, apart from the data."""

    task: str = "15-1"
    setting: str = "overlap"
    class_order: Order | None = None
    domain_order: Order | None = None
    score_background: bool = True
    future_classes: str = "ignore"  # in scoring
    score_steps: bool = True  # or only the last
    val: Path | None = None  # a folder to score on, in place of the val split
    fold: tuple[int, int] | None = None  # (k, n): score on the kth of every n training images
    encoder: str = "deeplabv3_resnet101"  # or the path of a trained one
    encoder_precision: str = "auto"
    image_size: int = 0  # scale the short side to this and crop the centre; 0 keeps images whole
    min_pixels: int | None = None
    head_kind: str = "analytic"
    head: HeadSettings = field(default_factory=HeadSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    masks: MaskSettings = field(default_factory=MaskSettings)
    images: ImageSettings = field(default_factory=ImageSettings)
    unset: frozenset[str] = field(default=frozenset(), compare=False)  # by any flag or recipe

    def __post_init__(self) -> None:
        choice("future_classes", self.future_classes, FUTURE_CLASSES)
        if self.fold:
            integer("the fold", self.fold[0], 1, integer("the folds", self.fold[1], 2))
        if self.fold and self.val:
            raise about(ValueError("a run is scored on one set of images"), "fold", "val")
        unused = "class_order" if self.setting == "domain" else "domain_order"
        if getattr(self, unused) is not None:
            raise about(ValueError(f"{self.setting} steps have no such order"), unused)
        choice("setting", self.setting, SETTINGS)
        integer("image_size", self.image_size, 0, _LONGEST_SIDE)
        checked_min_pixels(self.min_pixels, self.model.scale)
        choice("the encoder's precision", self.encoder_precision, ("auto", *ENCODER_PRECISIONS))

    def updated(self, values: Mapping[str, Any]) -> "RunSettings":
        """A copy with `values`, which are named without their group."""
        rest = dict(values)
        for group in ("head", "model", "training"):
            settings = getattr(self, group)
            own = {f.name: rest.pop(f.name) for f in fields(settings) if f.name in rest}
            rest[group] = replace(settings, **own)
        return replace(self, **rest)

    def chosen(self, values: Mapping[str, Any]) -> "RunSettings":
        """`updated`, with the head's defaults for the kind of row that results."""
        rows = {"scale": None, "zooms": None} if "scale" in self.unset or "scale" in values else {}
        made = self.updated(rows | dict(values))
        usual = asdict(HeadSettings()) | HEAD_DEFAULTS[made.model.kind_of_row]
        return made.updated({name: usual[name] for name in OF_THE_HEAD & self.unset})


@dataclass(frozen=True)
class Resources:
    """Where and how a run works. None of it is part of the run's identity."""

    device: str | None = None  # None: CUDA where there is a GPU
    workers: int | None = None  # None: up to 8 on a GPU, none on the CPU
    cache: bool = True
    cache_dir: Path | None = None
    cache_size: float = 10.0  # GB

    def __post_init__(self) -> None:
        integer("workers", self.workers or 0, 0, 4096)
        real("cache_size", self.cache_size, 1e15)


@dataclass(frozen=True)
class LearnSettings:
    """What was asked of `learn`. None, or a name that `head` lacks, is as the model has it."""

    encoder: str | None = None
    head: Mapping[str, Any] = field(default_factory=dict)  # of `HeadSettings`
    max_pixels: int | None = None
    revisit: bool | None = None
    split: str = "train"
    again: bool = False
    step_out: Path | None = None
    encoder_precision: str = "auto"
    replace: bool = False
    ledger: bool | None = None
    features: str | None = None
    scale: Scale | None = None
    masks: MaskSettings = field(default_factory=MaskSettings)
    images: ImageSettings = field(default_factory=ImageSettings)
    min_pixels: int | None = None
    backfill: bool | None = None
    emphasis: str | None = None

    def __post_init__(self) -> None:
        HeadSettings(**self.head)
        checked_min_pixels(self.min_pixels, self.scale)
        ModelSettings(**self.of_rows())
        choice("the encoder's precision", self.encoder_precision, ("auto", *ENCODER_PRECISIONS))
        if self.replace and self.again:
            message = "images can be replaced or be counted again, and not both"
            raise about(ValueError(message), "replace", "again")

    def of_rows(self) -> dict[str, Any]:
        """Those that were given."""
        names = "features", "scale", "emphasis"
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return for_objects(given) if self.masks.objects else given


def for_objects(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those settings of the rows, with the ones that objects need."""
    needed = {"features": "pixels", "emphasis": OBJECTS}
    if wrong := [name for name, value in needed.items() if given.get(name, value) != value]:
        raise about(
            ValueError(f"objects have their own {wrong[0]}; leave that out"), "objects", *wrong
        )
    return {**given, **needed}


@dataclass(frozen=True)
class PaintSettings:
    """What was asked of `paint`. None, or a default, is as it was the last time."""

    model: Path | None = None
    labels: Path | None = None  # the folder for the strokes
    encoder: str | None = None
    encoder_precision: str | None = None
    scale: Scale | None = None
    masks: MaskSettings = field(default_factory=MaskSettings)
    images: ImageSettings = field(default_factory=ImageSettings)

    def __post_init__(self) -> None:
        LearnSettings(encoder_precision=self.encoder_precision or "auto", scale=self.scale)


LEARN_ENCODER = "dinov2_small"  # `learn` starts with one that needs no training


def is_encoder_name(name: object) -> bool:
    """Or else it is a path."""
    prefixed = isinstance(name, str) and name.startswith(("timm:", "hf:"))
    return prefixed or name in ("dinov2_small", "dinov2_base", NO_ENCODER)


# Where the head's defaults differ for a kind of row. Neighbouring pixels are nearly the same row,
# so there are far fewer independent ones than it seems, and gamma must be large.
HEAD_DEFAULTS: dict[str, dict[str, Any]] = {
    "cells": {},
    "shapes": {"width": 2048, "gamma": 3000.0, "balance": 0.12},
    "bands": {"width": 2048, "gamma": 300.0, "balance": 0.3},
    OBJECTS: {"width": 2048, "gamma": 3000.0, "balance": 0.0},
    "even": {"width": 2048, "gamma": 3000.0, "balance": 0.15},
}

# What the first step chooses, unless it is given.
OF_THE_HEAD = frozenset({"width", "gamma", "balance"})
CHOSEN = OF_THE_HEAD | {"features", "scale", "min_pixels", "propagate", "emphasis"}

# Where an encoder's defaults differ from the above.
ENCODER_DEFAULTS: dict[str, dict[str, Any]] = {
    "deeplabv3_resnet18": {"output_stride": 16, "crop_size": 257, "batch_size": 8, "epochs": 20},
    NO_ENCODER: {"features": "pixels", "emphasis": "even"},
}

RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    # Section IV in full, so that a change of our defaults cannot move it.
    "paper": {
        "encoder": "deeplabv3_resnet101",
        "encoder_precision": "float32",
        "freeze_backbone": False,
        "output_stride": 8,
        "epochs": 50,
        "batch_size": 16,
        "crop_size": 513,
        "image_size": 513,
        "learning_rate": 0.01,
        "momentum": 0.9,
        "weight_decay": 1e-4,
        "width": 8192,
        "gamma": 1.0,
        "pseudo_labels": True,
        "tau": 0.6,
        "backfill": False,
        "features": "cells",
        "propagate": False,
        "calibrate": False,
        "refine": False,
        "precision": "float64",
        "balance": 0.0,
    },
}


def run_settings(recipe: str = "default", **flags: Any) -> RunSettings:
    """Flags override the recipe, and the recipe any defaults. None means not given."""
    choice("recipe", recipe, RECIPES)
    values = {**RECIPES[recipe], **{name: v for name, v in flags.items() if v is not None}}
    values = {**ENCODER_DEFAULTS.get(values.get("encoder", RunSettings.encoder), {}), **values}
    unset = (CHOSEN | {"backfill", "polish"}) - values.keys()
    return RunSettings(unset=unset).chosen(values)
