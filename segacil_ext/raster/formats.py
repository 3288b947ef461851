"""Which files are pictures, and what to do about those that look like one and cannot be read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

SUFFIXES = frozenset(
    (
        *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".btf", ".bmp", ".gif"),
        *(".jp2", ".j2k", ".avif", ".pgm", ".ppm", ".pbm"),
    )
)

_IN_FIJI = "open it in Fiji and save it as a TIFF"
_FOREIGN = {
    ("HEIC", "export it as a JPEG or a PNG"): ".heic .heif .hif",
    ("a camera's raw format", "export it as a TIFF"): ".cr2 .cr3 .nef .arw .dng .orf .raf .rw2",
    (
        "this picture format",
        "export it as a PNG or a TIFF",
    ): ".jxl .psd .xcf .exr .hdr .tga .pcx",
    ("NIfTI", _IN_FIJI): ".nii .nii.gz",
    ("DICOM", _IN_FIJI): ".dcm .dicom",
    ("this scientific format", _IN_FIJI): ".nrrd .mha .mhd .mrc .fits .dm3 .dm4 .h5 .hdf5",
    (
        "a microscope's own format",
        _IN_FIJI,
    ): ".czi .nd2 .lif .lsm .oib .oif .oir .vsi .ims .stk .zvi",
    (
        "a slide scanner's format",
        "export it from QuPath as an OME-TIFF",
    ): ".svs .ndpi .mrxs .scn .qptiff",
    ("this map format", "convert it to a GeoTIFF"): ".vrt .img .ecw .sid .asc .nc .hdf .bil",
    ("NumPy's format", "save it as a TIFF, as Cellpose can its masks"): ".npy .npz",
}
_BY_ENDING = {ending: about for about, endings in _FOREIGN.items() for ending in endings.split()}
_NAMED = 20  # files of one format


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def left_out(files: Iterable[Path]) -> list[str]:
    """A line for each foreign format among them. One beside a picture of its stem is its source."""
    files = list(files)
    stems = {path.with_suffix("") for path in files if is_picture(path)}
    found = defaultdict(list)
    for path in files:
        if (about := _foreign(path)) and path.with_suffix("") not in stems:
            found[about].append(path)
    return [
        f"left out: {_listed(paths)}, since {name} cannot be read; {remedy}"
        for (name, remedy), paths in found.items()
    ]


def unreadable(path: Path) -> ValueError:
    name, remedy = _foreign(path) or ("", "copy it again, or save it as a PNG")
    fault = f"in {name}, which" if name else "truncated, or in a format that"
    return ValueError(f"{path} is {fault} cannot be read; {remedy}")


def _listed(paths: Sequence[Path]) -> str:
    more = len(paths) - _NAMED
    return ", ".join(map(str, paths[:_NAMED])) + f" and {more} more" * (more > 0)


def _foreign(path: Path) -> tuple[str, str] | None:
    return _BY_ENDING.get("".join(path.suffixes[-2:]).lower()) or _BY_ENDING.get(
        path.suffix.lower()
    )
