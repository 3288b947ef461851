"""The mark in each picture that `predict` writes. A file without it is never replaced.

An editor keeps the mark, so it comes with a hash that shows whether the picture has been changed.
"""

import hashlib
import io
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

_MARK = "segacil predict"
_BLANK = f"{_MARK} {'0' * 32}".encode()
_SOFTWARE = 305  # a TIFF tag

# The first release wrote the mark with no hash.
Provenance = Literal["foreign", "untouched", "edited", "unknown"]


def signed_mask(mask: Image.Image) -> bytes:
    texts, file = PngImagePlugin.PngInfo(), io.BytesIO()
    texts.add_text("comment", _MARK)
    texts.add_text("pixels", _pixel_hash(mask))
    mask.save(file, "PNG", pnginfo=texts)
    return file.getvalue()


def signed_overlay(overlay: Image.Image) -> bytes:
    """JPEG changes the pixels, so this hash is of the file, with zeros in its own place."""
    overlay.save(file := io.BytesIO(), "JPEG", quality=90, comment=_BLANK)
    return file.getvalue().replace(_BLANK, _comment(file.getvalue()), 1)


def signed_tiff(values: NDArray[Any], **options: Any) -> bytes:
    import tifffile

    tifffile.imwrite(
        file := io.BytesIO(), values, compression="zlib", software=_BLANK.decode(), **options
    )
    return file.getvalue().replace(_BLANK, _comment(file.getvalue()), 1)


def is_signed(path: Path) -> bool:
    return provenance(path, verify=False) != "foreign"


def provenance(path: Path, *, verify: bool = True) -> Provenance:
    try:
        with Image.open(path) as picture:
            comment = picture.info.get("comment") or getattr(picture, "tag_v2", {}).get(
                _SOFTWARE, ""
            )
            comment = comment.encode() if isinstance(comment, str) else comment
            if not comment.startswith(_MARK.encode()):
                return "foreign"
            if not verify or (comment == _MARK.encode() and "pixels" not in picture.info):
                return "unknown"
            if picture.format in ("JPEG", "TIFF"):
                same = comment == _comment(path.read_bytes().replace(comment, _BLANK, 1))
            else:
                same = picture.info.get("pixels") == _pixel_hash(picture)
            return "untouched" if same else "edited"
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return "foreign"


def holds(path: Path, mask: Image.Image) -> bool:
    with Image.open(path) as picture:
        return _pixel_hash(picture) == _pixel_hash(mask)


def _pixel_hash(picture: Image.Image) -> str:
    digest = hashlib.sha256(f"{picture.mode} {picture.size} {picture.getpalette()}".encode())
    digest.update(picture.tobytes())
    return digest.hexdigest()[:32]


def _comment(blanked: bytes) -> bytes:
    return f"{_MARK} {hashlib.sha256(blanked).hexdigest()[:32]}".encode()
