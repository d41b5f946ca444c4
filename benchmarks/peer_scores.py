"""How good a displacement field is. Only the field is judged, never a contestant's own resampling."""

from __future__ import annotations

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from peer_cases import Case, image_like, points_of

BORDER_MM = 6


def _volume_ratio(mapped: np.ndarray, grid: sitk.Image, where: np.ndarray) -> np.ndarray:
    """Jacobian determinant, at the voxels `where`, of the map from grid points to `mapped`."""
    z, y, x = np.nonzero(where)
    columns = [mapped[z + c, y + b, x + a] - mapped[z - c, y - b, x - a] for a, b, c in np.eye(3, dtype=int)]
    handedness = np.linalg.det(np.reshape(grid.GetDirection(), (3, 3)))
    return np.linalg.det(np.stack(columns, -1)) / (8 * np.prod(grid.GetSpacing()) * handedness)


def _sample(field: sitk.Image, points: np.ndarray) -> np.ndarray:
    index = ((points - np.float32(field.GetOrigin())) / np.float32(field.GetSpacing()))[..., ::-1]
    values, at = sitk.GetArrayFromImage(field), np.moveaxis(index, -1, 0)
    return np.stack([ndimage.map_coordinates(values[..., k], at, order=1, mode="nearest") for k in range(3)], -1)


def _well_inside(points: np.ndarray, grid: sitk.Image) -> np.ndarray:
    along_axes = (points - np.float32(grid.GetOrigin())) @ np.reshape(grid.GetDirection(), (3, 3)).astype(np.float32)
    extent = (np.array(grid.GetSize()) - 1) * grid.GetSpacing()
    return ((along_axes > BORDER_MM) & (along_axes < extent - BORDER_MM)).all(-1)


def _against_truth(case: Case, points: np.ndarray, found: np.ndarray, breast: np.ndarray) -> dict[str, float]:
    truth = case.post_to_pre
    assert truth is not None

    def errors(where: np.ndarray) -> np.ndarray:
        start = true_end = points[where]
        for _ in range(10):
            true_end = true_end + 0.7 * (start - true_end - _sample(truth, true_end))
        error = np.linalg.norm(found[where] + _sample(truth, found[where]) - start, axis=-1)
        return error[_well_inside(true_end, case.pre)]  # tissue that left the field of view cannot be found

    lesion, lattice = breast & (case.labels == 2), np.zeros_like(breast)
    lattice[:, ::3, ::3] = True
    near, round_trip = ndimage.binary_dilation(lesion), points.copy()
    round_trip[near] = found[near] + _sample(truth, found[near])
    in_breast = errors(breast & lattice)
    return {
        "mean_mm": in_breast.mean(),
        "p99_mm": np.percentile(in_breast, 99),
        "lesion_mm": errors(lesion).mean(),
        "lesion_volume_%": 100 * abs(1 / _volume_ratio(round_trip, case.pre, lesion).mean() - 1),
    }


def _blurred(image: sitk.Image, mm: float) -> np.ndarray:
    values = sitk.GetArrayFromImage(image).astype(np.float32)
    return ndimage.gaussian_filter(values, mm / np.array(image.GetSpacing()[::-1]))


def _without_truth(case: Case, field: np.ndarray, found: np.ndarray, breast: np.ndarray) -> dict[str, float]:
    def dark_edges(post: sitk.Image) -> float:
        """Contrast only brightens, so what goes dark in the subtraction is motion or noise."""
        difference = _blurred(post, 1.0) - _blurred(case.pre, 1.0)
        return float(np.sqrt(np.mean(np.minimum(difference[breast], 0) ** 2)))

    transform = sitk.DisplacementFieldTransform(image_like(field.astype(float), case.pre))
    corrected = sitk.Resample(case.post, case.pre, transform, sitk.sitkBSpline, 0, sitk.sitkFloat32, True)
    return {
        "artefact_left_%": 100 * dark_edges(corrected) / dark_edges(case.post),
        "lesion_volume_%": 100 * abs(1 / _volume_ratio(found, case.pre, breast & (case.labels == 2)).mean() - 1),
    }


def score(case: Case, field: np.ndarray) -> dict[str, float]:
    if not np.isfinite(field).all():
        raise ValueError("The displacement field holds NaN or infinity.")
    points = points_of(case.pre)
    found, breast = points + field, (case.labels > 0) & _well_inside(points, case.pre)
    if case.post_to_pre is None:
        figures = _without_truth(case, field, found, breast)
    else:
        figures = _against_truth(case, points, found, breast)
    figures["folded_%"] = 100 * np.mean(_volume_ratio(found, case.pre, breast) <= 0)
    return {name: round(float(value), 3) for name, value in figures.items()}
