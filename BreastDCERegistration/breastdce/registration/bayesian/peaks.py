"""From the most probable candidate to a displacement below the voxel, and how sure each node is of it.

Hayton 1999 stops at the best candidate and trusts every node alike. We fit a quadratic to the similarity scores
around that candidate. Its peak gives the fraction of a voxel, and its curvature the weight in the spline fit, so
that a node on a straight edge speaks only about motion across the edge. No image is differentiated.
"""

import numpy as np

from breastdce.registration.bayesian.lattice import Lattice

LEAST_CURVATURE = 0.01  # of the mean; it holds a node to its candidate in directions where the scores are level

# The value, gradient and curvature of the quadratic that best fits three scores in a row.
_FITS = np.array([[1 / 3, 1 / 3, 1 / 3], [-1 / 2, 0, 1 / 2], [1, -2, 1]])


def _stencil(orders: np.ndarray) -> np.ndarray:
    return np.einsum("k,j,i->kji", *_FITS[orders]).ravel()


_AXES = np.eye(3, dtype=int)
_GRADIENTS = np.array([_stencil(axis) for axis in _AXES])
_CURVATURES = np.array([[_stencil(first + second) for second in _AXES] for first in _AXES])
_AROUND = np.indices((3, 3, 3)).reshape(3, -1, 1) - 1


def subvoxel_peaks(similarity: np.ndarray, best: np.ndarray, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Each node's displacement `(3, *nodes)` in mm, and its weight `(3, 3, *nodes)`.

    `best` indexes the candidates. Weights average to the identity over the nodes that have any scores, and are zero
    at the others.
    """
    nodes = similarity.shape[3:]
    displacement_mm, weight = np.zeros((3, best[0].size), np.float32), np.zeros((3, 3, best[0].size), np.float32)
    scored = np.flatnonzero(np.ptp(similarity, axis=(0, 1, 2)))
    radius, step_mm = lattice.radius[:, None], lattice.grid.spacing_mm
    moves = radius > 0
    best = best.reshape(3, -1)[:, scored]
    centre = np.clip(best, moves, 2 * radius - moves)
    around = centre[:, None] + _AROUND * moves[..., None]
    scores = similarity.reshape(*lattice.candidates, -1)[(*around, scored)].T

    sizes, directions = np.linalg.eigh(-np.tensordot(scores, _CURVATURES, (1, 2)))
    sizes = np.maximum(sizes, 0)  # a valley says nothing about where the peak is
    if sizes.any():
        curvature = (directions * sizes[:, None]) @ directions.swapaxes(1, 2)
        gradient = (scores @ _GRADIENTS.T)[..., None] - curvature @ (best - centre).T[..., None]
        curvature += LEAST_CURVATURE * sizes.mean() * np.diag(moves[:, 0] + 1e-6)
        fraction = np.linalg.solve(curvature, gradient)[..., 0] * moves[:, 0]
        fraction /= np.maximum(np.abs(fraction).max(1, keepdims=True), 1)
        displacement_mm[:, scored] = (best - radius + fraction.T) * step_mm[:, None]
        curvature = np.moveaxis(curvature / np.outer(step_mm, step_mm), 0, -1)
        weight[..., scored] = curvature * moves.sum() / np.trace(curvature).mean()
    return displacement_mm.reshape(3, *nodes), weight.reshape(3, 3, *nodes)
