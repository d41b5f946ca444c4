"""Each lesion's mean value in T2, ADC and the exam's other images."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from breastdce.analysis.findings import Region
from breastdce.analysis.time_curves import LEAST_SEEN
from breastdce.correction.result import Correction
from breastdce.image.selection import Selection

UNALIGNED, UNCOVERED = "the image could not be aligned", "the image does not cover it"


def with_means(
    correction: Correction, read: Callable[[str], np.ndarray], regions: Sequence[Region], cores: Sequence[Selection]
) -> list[Region]:
    """Over each region's core, as its curve is. `read` gives an image by its name."""
    means: list[dict[str, float | None]] = [{} for _ in regions]
    lacking: list[dict[str, list[str]]] = [{} for _ in regions]  # figures, by cause
    for contrast, result in correction.contrasts() if regions else ():
        values, valid = read(contrast.name), result.valid()
        for core, own, causes in zip(cores, means, lacking, strict=True):
            seen = core.of(valid) & ((core.of(values) != 0) | (not contrast.is_map))
            cause = UNALIGNED if result.verdict.kind == "unreliable" else UNCOVERED * bool(seen.mean() < LEAST_SEEN)
            own[contrast.name] = None if cause else float(core.of(values)[seen].mean(dtype=float))
            if cause:
                causes.setdefault(cause, []).append(f"mean_{contrast.name}")
    return [
        replace(region, means=own, withheld=region.withheld | {", ".join(names): why for why, names in causes.items()})
        for region, own, causes in zip(regions, means, lacking, strict=True)
    ]
