"""Packages that only one feature needs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


def require(package: str, extra: str, purpose: str) -> None:
    if find_spec(package) is None:
        raise ModuleNotFoundError(
            f"{purpose} needs {package}: run `pip install '.[{extra}]'` in the segacil_ext folder",
            name=package,
        )


@contextmanager
def quietly() -> Iterator[None]:
    """For the ONNX packages, which warn of their own internals. Their results are checked."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
