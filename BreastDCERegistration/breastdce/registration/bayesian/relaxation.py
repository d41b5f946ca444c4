"""Hayton's Bayesian update of the probability of each displacement at each node (Hayton 1999, section 6).

Arrays are shaped `(*candidates, *nodes)` and hold natural logarithms.
"""

import numpy as np

from breastdce._runtime.threads import in_parallel, slabs
from breastdce.registration.bayesian.lattice import Lattice

SCORE_FLOOR = 0.02  # added to each score, so that a zero does not forbid a displacement for good
_CANDIDATE_AXES = (0, 1, 2)


def log_priors(similarity: np.ndarray) -> np.ndarray:
    """Steps 2 and 3 of Table 1."""
    scores = similarity + np.float32(SCORE_FLOOR)
    scores /= scores.sum(_CANDIDATE_AXES)
    return np.log(scores, out=scores)


def updated(
    prior: np.ndarray, posterior: np.ndarray, lattice: Lattice, sigma_vox: float, epsilon_vox: int
) -> np.ndarray:
    """One iteration of Eq 6 and 7, from the last iteration's `posterior`, normalised over displacements (Eq 4)."""
    step_mm = lattice.grid.spacing_mm
    sigmas = sigma_vox * step_mm[1:].min() / step_mm  # the same in millimetres, however thick the slices
    support = np.empty_like(prior)
    flat_posterior, flat_support = (values.reshape(*lattice.candidates, -1) for values in (posterior, support))

    def spread(part: slice) -> None:
        flat_support[..., part] = _gaussian_maximum(flat_posterior[..., part], sigmas, epsilon_vox)

    def gather(plane: int) -> None:
        for axis in np.flatnonzero(lattice.radius):
            onto, neighbours = (np.moveaxis(values[plane], axis - 3, 0) for values in (out, support))
            onto[1:] += neighbours[:-1]
            onto[:-1] += neighbours[1:]

    def normalise(part: slice) -> None:
        values = out.reshape(-1, flat_support.shape[-1])[:, part]
        values -= values.max(0)
        values -= np.log(np.exp(np.maximum(values, -50)).sum(0))  # the limit keeps slow denormal numbers out

    parts = slabs(flat_support.shape[-1], flat_support[..., 0].size)
    in_parallel(spread, parts)
    out = prior.copy()
    in_parallel(gather, range(len(out)))
    in_parallel(normalise, parts)
    return out


def _gaussian_maximum(values: np.ndarray, sigmas: np.ndarray, epsilon: int) -> np.ndarray:
    """For each u, the maximum over v within epsilon of values(v) - |v - u|^2 / (2 sigma^2), one axis at a time."""
    for axis in _CANDIDATE_AXES:
        source = np.moveaxis(values, axis, 0)
        values = values.copy()
        best = np.moveaxis(values, axis, 0)
        for steps in range(1, min(epsilon + 1, len(source))):
            lowered = source - np.float32((steps / sigmas[axis]) ** 2 / 2)
            np.maximum(best[steps:], lowered[:-steps], out=best[steps:])
            np.maximum(best[:-steps], lowered[steps:], out=best[:-steps])
    return values


def most_probable(posterior: np.ndarray) -> np.ndarray:
    """Eq 8: the candidate `(3, *nodes)` of greatest posterior, as indices. Among equals, the shortest displacement."""
    candidates = posterior.shape[:3]
    indices = np.indices(candidates).reshape(3, -1)
    order = np.argsort(((indices.T - np.array(candidates) // 2) ** 2).sum(1), kind="stable")
    return indices[:, order[posterior.reshape(-1, *posterior.shape[3:])[order].argmax(0)]]
