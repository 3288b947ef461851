"""Times our kernels beside the strongest peers that run on this machine."""

from dataclasses import asdict
from typing import Any

import torch

from segacil_ext.bench import encoder, head, machine
from segacil_ext.bench.timing import Section
from segacil_ext.progress import Progress
from segacil_ext.settings import HeadSettings


def run(width: int, device: torch.device, progress: Progress) -> dict[str, Any]:
    """It takes about a minute at the default width."""
    problem = head.Problem(HeadSettings(width).width, device)
    sections: list[Section] = []
    for suite in (head.fitting, head.updating, head.predicting):
        with progress.busy(f"Timing: {suite.__name__}"):
            sections.append(suite(problem))
    with progress.busy("Timing: encoding"):
        sections.append(encoder.encoding(device))
    return {
        "machine": machine.describe(device),
        "width": width,
        "sections": [asdict(section) for section in sections],
    }
