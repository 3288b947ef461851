"""Finds a font for a class name, in whatever script it is written."""

from functools import cache
from importlib.metadata import distribution

from segacil_ext.errors import warn


@cache
def legible(name: str) -> tuple[str, str]:
    """The name on one line, and the file of a font that has its letters. Where the machine has
    none, the letters are given by their numbers, so that no two names look the same."""
    text, usual = " ".join(name.split()), _usual_font()
    if text.isascii():
        return text, usual
    from matplotlib.font_manager import findSystemFonts

    wanted = set(map(ord, text))
    if own := next((f for f in [usual, *sorted(findSystemFonts())] if wanted <= _letters(f)), None):
        return text, own
    warn(
        f"no font here has the letters of {text!r}, so legends give their numbers; install one, "
        "such as Noto"
    )
    return "".join(c if ord(c) in _letters(usual) else f"<{ord(c):X}>" for c in text), usual


def _usual_font() -> str:
    """Pillow's own font has little beyond ASCII. Matplotlib's is found without importing that."""
    return str(
        distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    )


@cache
def _letters(path: str) -> set[int]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return set()
    return set(font.get_charmap()) if font.scalable else set()
