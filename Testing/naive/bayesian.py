"""Hayton 1999, sections 5 and 6, written as the equations read."""

import numpy as np


def _entropy(counts):
    shares = counts[counts > 0] / counts.sum()
    return -(shares * np.log(shares)).sum()


def _bin_positions(values, sample):
    """Eight bins over the sample's mean and two standard deviations to either side."""
    reach = 2 * max(sample.std(), 0.35)
    return np.clip((values - sample.mean() + reach) / (2 * reach) * 7, 0, 7)


def similarity(fixed, moving, usable, node, half_window, radius, displacement, measure):
    def around(half):
        return (np.abs(np.indices(fixed.shape).T - node) <= half).all(-1).T & usable

    voxels = np.argwhere(around(half_window))
    a = fixed[tuple(voxels.T)].astype(float)
    b = moving[tuple(np.clip(voxels + displacement, 0, np.array(fixed.shape) - 1).T)].astype(float)
    if measure == "ncc":
        return max(np.corrcoef(a, b)[0, 1], 0)
    if measure in ("l1", "l2"):
        return 1 / (1 + np.mean(np.abs(a - b) ** int(measure[1])))
    rows = np.rint(_bin_positions(a, a))[:, None] == np.arange(8)
    columns = np.clip(1 - np.abs(_bin_positions(b, moving[around(half_window + radius)])[:, None] - np.arange(8)), 0, 1)
    joint = rows.T @ columns
    marginals = _entropy(joint.sum(0)) + _entropy(joint.sum(1))
    return marginals - _entropy(joint) if measure == "mi" else marginals / _entropy(joint) - 1


def update(prior, posterior, linked_axes, sigmas, epsilon):
    """Eq 6, 7 and 4, with no use of separability."""
    out = prior.astype(float)
    candidates, nodes = np.array(list(np.ndindex(prior.shape[:3]))), prior.shape[3:]
    differences = candidates[:, None] - candidates
    penalty = np.where(np.abs(differences).max(-1) <= epsilon, ((differences / sigmas) ** 2).sum(-1) / 2, np.inf)
    for node in np.ndindex(nodes):
        for neighbour in np.ndindex(nodes):
            steps = np.abs(np.subtract(node, neighbour))
            if steps.sum() == 1 and steps.argmax() in linked_axes:
                out[..., *node] += (posterior[..., *neighbour].ravel() - penalty).max(1).reshape(prior.shape[:3])
    return out - np.log(np.exp(out).sum((0, 1, 2)))
