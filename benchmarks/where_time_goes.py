"""Runs the `segacil` command with these arguments, and prints where its main thread spent time."""

import cProfile
import pstats
import sys
import time
from contextlib import suppress

from segacil_ext.cli import main

# Each part is the time inside some functions, given by file and name, less that inside others.
_IMPORTS = [("<frozen importlib._bootstrap>", "_find_and_load")]
_FEATURES = [("encoders/cache.py", "__call__")]
_ENCODER = [("encoders/running.py", "encode")]
_SUMS = [("head/step.py", name) for name in ("learn", "relabel", "close", "commit")]
_LEDGER = [("raster/raster.py", "id"), ("learning/move.py", "hash_of"), ("entries.py", "seal")]
PARTS = {
    "imports": (_IMPORTS, []),
    "reading the masks' values": ([("layouts/__init__.py", "open_dataset")], []),
    "waiting for decoded images": ([("futures/_base.py", "result")], []),
    "scaling images": ([("preprocessing.py", "__call__")], []),
    "the encoder": (_ENCODER, []),
    "the feature cache": (_FEATURES, _ENCODER),
    "adding to the sums": (_SUMS, []),
    "the ledger": (_LEDGER, []),
    "solving": ([("head/state.py", "solved")], []),
    "scoring": ([("head/scoring.py", "ridge_scores")], []),
    "refinement": ([("refinement.py", "refine")], []),
    "upsampling and argmax": ([("upsampling.py", "best_classes")], []),
    "the confusion matrix": ([("metrics.py", "add")], []),
    "saving": ([("segmenter/model.py", "save")], []),
}


def seconds_in(profile: pstats.Stats, functions: list[tuple[str, str]]) -> float:
    return sum(
        timing[3]
        for (path, _, name), timing in profile.stats.items()
        if any(path.endswith(file) and name == function for file, function in functions)
    )


if __name__ == "__main__":
    started = time.perf_counter()
    with cProfile.Profile() as profiler, suppress(SystemExit):
        main()
    total, profile = time.perf_counter() - started, pstats.Stats(profiler)
    parts = {
        name: max(0, seconds_in(profile, own) - seconds_in(profile, less))
        for name, (own, less) in PARTS.items()
    }
    for name, seconds in {
        **parts,
        "the rest": total - sum(parts.values()),
        "in all": total,
    }.items():
        print(f"{name:<30}{seconds:7.2f} s", file=sys.stderr)
