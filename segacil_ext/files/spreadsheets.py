"""Users' text in a CSV file."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text(name: str) -> str:
    """A spreadsheet would run a name that begins like a formula."""
    name = name.encode(errors="backslashreplace").decode()
    return "'" * name.startswith(_FORMULA_STARTS) + name
