"""A prone patient, as a function of position.

Tissue is computed at any point rather than resampled from a picture, so a moved phase is exactly as sharp as a
still one. Points are float32 arrays shaped `(3, n)`, in LPS millimetres.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from breastdce.phantom.design import EARLY_S, LATE_S, CurveName, Design, LesionDesign

GLAND_SIGNAL = 400.0

# Signal before contrast, against the gland's, and enhancement at 90 s and at 450 s. Fat is set by the scanner.
TISSUES = {
    "fat": (0.0, 0.0, 0.0),
    "gland": (1.0, 0.15, 0.35),
    "ligament": (0.7, 0.05, 0.1),
    "vessel": (0.7, 1.5, 0.9),
    "skin": (0.95, 0.1, 0.2),
    "muscle": (0.85, 0.1, 0.2),
    "rib": (0.3, 0.05, 0.1),
    "lung": (0.06, 0.4, 0.3),
    "myocardium": (0.75, 0.7, 0.5),
    "blood": (0.8, 3.2, 1.8),
    "silicone": (0.45, 0.0, 0.0),
    "necrosis": (0.8, 0.05, 0.15),
    "washout": (1.0, 1.6, 1.0),
    "plateau": (1.0, 1.3, 1.3),
    "persistent": (1.0, 0.95, 1.6),
}

# The body at full size. The origin is on the front of the chest wall, in the midline.
_BREAST_X_MM, _BREAST_RADII_MM = 78.0, (60.0, 92.0, 62.0)
_WALL_CURVATURE = 1 / 520
_LESION_PLACES = ((0.33, 0.42, 0.2), (-0.36, 0.36, -0.3), (-0.08, 0.68, 0.0))  # outwards, forwards, up; in radii
_LESION_DIAMETERS_MM, _LESION_SHAPE = (20.0, 15.0, 13.0), np.array([0.9, 1 / 0.9, 1.0])
_TEXTURE_CELLS, _TEXTURE_STEP_MM = 64, 2.0


def enhancement(tissue: str, time_s: float) -> float:
    """The gain in signal, as a fraction of the signal before contrast."""
    _, early, late = TISSUES[tissue]
    arrival = 1 - math.exp(-((time_s / 30) ** 2))
    return arrival * float(np.interp(time_s, [EARLY_S, LATE_S], [early, late]))


@dataclass(frozen=True)
class Lesion:
    """An ellipsoid. A rim or non-mass lesion enhances in only part of it."""

    label: int
    curve: CurveName
    form: str
    side: str
    centre_lps: tuple[float, float, float]
    diameter_mm: float

    @property
    def volume_ml(self) -> float:
        return math.pi / 6 * self.diameter_mm**3 / 1000

    def depth_mm(self, points: np.ndarray) -> np.ndarray:
        return _ellipsoid_depth(points, np.array(self.centre_lps), _LESION_SHAPE * self.diameter_mm / 2)


class Patient:
    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.design = design
        _, rows_mm, columns_mm = design.field_mm.tolist()
        wide_mm, deep_mm = (columns_mm, rows_mm) if design.plane == "axial" else (rows_mm, columns_mm)
        self.scale = min(1.2, wide_mm / (150 * len(design.sides)), deep_mm / 135)
        self.radii_mm = self.scale * np.array(_BREAST_RADII_MM) * rng.uniform(0.93, 1.05, 3)
        x_mm = self.scale * _BREAST_X_MM
        self.bases = {side: np.array([x, self.wall_y(x), 0]) for side, x in (("left", x_mm), ("right", -x_mm))}
        middle = np.mean([self.bases[side] for side in design.sides], axis=0)
        self.grid = design.grid(middle + np.array([0, deep_mm / 2 - self.radii_mm[1] - 12 * self.scale, 0]))
        self.edge_mm = max(float(self.grid.spacing_mm[1:].max()), 1.0)
        self._textures, self._density = _textures(rng), rng.uniform(-0.5, 0.2)
        self.lesions = tuple(self._placed(index, lesion, rng) for index, lesion in enumerate(design.lesions))

    def wall_y(self, x_mm: np.ndarray | float) -> np.ndarray | float:
        """Where the pectoral muscle meets the breast."""
        return x_mm * x_mm * (_WALL_CURVATURE / self.scale)

    def _placed(self, index: int, lesion: LesionDesign, rng: np.random.Generator) -> Lesion:
        side = self.design.sides[index % len(self.design.sides)]
        place = np.array(_LESION_PLACES[index]) + rng.uniform(-0.03, 0.03, 3)
        if self.design.plane == "sagittal":
            place = place[::-1]
        if self.design.implant:
            place[1] = 0.48 + 0.46 * place[1]
        centre = self.bases[side] + place * self.radii_mm * [1 if side == "left" else -1, -1, 1]
        diameter_mm = lesion.diameter_mm or self.scale * _LESION_DIAMETERS_MM[index]
        index_vox, middle = self.grid.lps_to_index(centre), (self.grid.shape[0] - 1) / 2
        room = max(0.0, middle - (diameter_mm / 2 + 8) / self.grid.spacing_mm[0])  # keep it inside a thin slab
        index_vox[0] = np.clip(index_vox[0], middle - room, middle + room)
        x, y, z = self.grid.index_to_lps(index_vox).tolist()
        return Lesion(2 + index, lesion.curve, lesion.form, side, (x, y, z), diameter_mm)

    def labels(self, points: np.ndarray) -> np.ndarray:
        """1 in the breasts, and each lesion's label in it."""
        mirrored = _mirrored(points)
        near = _ellipsoid_depth(mirrored, self.bases["left"], self.radii_mm) > -8 * self.scale
        labels = (near & (self._body_depth(mirrored) > 0) & (points[1] < self.wall_y(points[0]))).astype(np.uint8)
        for lesion in self.lesions:
            labels[lesion.depth_mm(points) > 0] = lesion.label
        return labels

    def signal(
        self, points: np.ndarray, time_s: float, fat: np.ndarray, heart_size: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The signal at each point, and the heart's part of it. `fat` is fat's signal there, against the gland's."""
        value = {name: base * (1 + enhancement(name, time_s)) for name, (base, _, _) in TISSUES.items()}
        signal, heart = np.zeros((2, points.shape[1]), np.float32)
        depth_mm = self._body_depth(_mirrored(points))
        behind_mm = points[1] - self.wall_y(points[0])
        front = (depth_mm > -self.edge_mm) & (behind_mm < self.edge_mm)
        signal[front] = self._breast(points[:, front], depth_mm[front], fat[front], value)
        back = behind_mm > -self.edge_mm
        chest, heart[back] = self._chest(points[:, back], behind_mm[back], heart_size, value)
        signal[back] = self._over(signal[back], chest, behind_mm[back])
        return GLAND_SIGNAL * signal, GLAND_SIGNAL * heart

    def _share(self, depth_mm: np.ndarray) -> np.ndarray:
        """The part of a voxel that lies inside a surface, when its centre is `depth_mm` inside."""
        t = np.clip(depth_mm * (0.5 / self.edge_mm) + 0.5, 0, 1)
        return t * t * (3 - 2 * t)

    def _over(self, below: np.ndarray | float, above: np.ndarray | float, depth_mm: np.ndarray) -> np.ndarray:
        return below + (above - below) * self._share(depth_mm)

    def _body_depth(self, mirrored: np.ndarray) -> np.ndarray:
        """The distance below the skin."""
        base, fillet_mm = self.bases["left"], 14 * self.scale
        breast = _ellipsoid_depth(mirrored, base, self.radii_mm)
        torso = mirrored[1] - self.wall_y(mirrored[0]) + 9 * self.scale
        blend = np.maximum(fillet_mm - np.abs(breast - torso), 0)
        nipple = _ellipsoid_depth(mirrored, base - [0, self.radii_mm[1], 0], np.full(3, 5 * self.scale))
        return np.maximum(np.maximum(breast, torso) + blend * blend / (4 * fillet_mm), nipple)

    def _breast(self, points: np.ndarray, depth_mm: np.ndarray, fat: np.ndarray, value: dict[str, float]) -> np.ndarray:
        lobes, grain, sheet, meander = _look_up(self._textures, points)
        mirrored, base = _mirrored(points), self.bases["left"]
        signal = fat * (1 + 0.05 * grain)
        signal += (value["ligament"] - signal) * 0.35 * np.exp(-((sheet * (7 / self.edge_mm)) ** 2))
        cone = _ellipsoid_depth(mirrored, base - [0, 0.52 * self.radii_mm[1], 0], self.radii_mm * [0.62, 0.46, 0.62])
        gland_mm = np.minimum(0.45 * np.minimum(cone, 2) + 2 * (lobes + self._density) + 0.9 * grain, depth_mm - 4)
        signal = self._over(signal, value["gland"] * (1 + 0.07 * grain), gland_mm)
        signal += (value["vessel"] - signal) * self._vessels(mirrored, depth_mm, meander)
        if self.design.implant:
            inside = _ellipsoid_depth(
                mirrored, base - [0, 0.26 * self.radii_mm[1], 0], self.radii_mm * [0.75, 0.25, 0.75]
            )
            signal = self._over(self._over(signal, value["rib"] / 2, inside + 1.5), value["silicone"], inside)
        for lesion in self.lesions:
            inside = lesion.depth_mm(points)
            near = np.flatnonzero(inside > -self.edge_mm)
            inside, tumour = inside[near], value[lesion.curve] * (1 + 0.04 * grain[near])
            if lesion.form == "rim":
                tumour = self._over(tumour, value["necrosis"], inside - lesion.diameter_mm / 6)
            elif lesion.form == "non-mass":
                tumour = self._over(value["gland"], tumour, 2 * grain[near])
            signal[near] = self._over(signal[near], tumour, inside)
        return self._over(signal, value["skin"], 2.2 - depth_mm) * self._share(depth_mm)

    def _vessels(self, mirrored: np.ndarray, depth_mm: np.ndarray, meander: np.ndarray) -> np.ndarray:
        """The share of each voxel that is vein. Five wind under the skin, from the chest towards the nipple."""
        across, up = mirrored[0] - float(self.bases["left"][0]), mirrored[2]
        radius_mm = np.sqrt(across * across + up * up)
        aside_mm = 0.4 * radius_mm * np.sin(2.5 * np.arctan2(up, across) + 0.1 * meander)
        width2 = 0.5 * (self.edge_mm**2 + 1)
        off_centre2 = (aside_mm**2 + (depth_mm - 3.5 - 3 * self.scale) ** 2) / width2
        ends = np.clip(radius_mm / (8 * self.scale) - 1.5, 0, 1) * np.clip(9 - radius_mm / (8 * self.scale), 0, 1)
        return ends * np.exp(-np.minimum(off_centre2, 30)) * min(1, 1.5 / width2)

    def _chest(
        self, points: np.ndarray, behind_mm: np.ndarray, heart_size: float, value: dict[str, float]
    ) -> tuple[np.ndarray, np.ndarray]:
        lobes, grain, _, _ = _look_up(self._textures, points)
        scale = self.scale
        signal = value["muscle"] * (1 + 0.04 * grain + 0.04 * lobes)
        between_ribs = np.sin((points[2] + 0.35 * np.abs(points[0])) * (0.22 / scale))
        signal = self._over(signal, value["rib"], scale * (5 * between_ribs - np.abs(behind_mm / scale - 16)))
        signal = self._over(signal, value["lung"] * (1 + 0.3 * grain), behind_mm - 23 * scale)
        centre, radii_mm = scale * np.array([22, 68, -8]), scale * heart_size * np.array([56, 42, 52])
        inside = np.minimum(_ellipsoid_depth(points, centre, radii_mm), behind_mm - 23 * scale)
        septum = np.abs(points[0] + 0.6 * points[1] - 62 * scale) - 4 * scale
        heart = self._over(value["myocardium"], value["blood"], np.minimum(inside - 7 * scale, septum) + lobes)
        return self._over(signal, heart, inside), heart * self._share(inside)


def _mirrored(points: np.ndarray) -> np.ndarray:
    """The right half of the body laid onto the left."""
    return np.stack([np.abs(points[0]), points[1], points[2]])


def _ellipsoid_depth(points: np.ndarray, centre: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
    """About the distance to the surface, positive inside, and exactly zero on it."""
    inverse = (1 / radii_mm).astype(np.float32)[:, None]
    squares = ((points - centre.astype(np.float32)[:, None]) * inverse) ** 2 + 1e-12
    radius2 = squares.sum(0)
    return (1 - np.sqrt(radius2)) * np.sqrt(radius2 / (squares * inverse**2).sum(0))


def _textures(rng: np.random.Generator) -> np.ndarray:
    """Four periodic random fields of unit variance, `(x, y, z, 4)`: lobes, grain and two that are smooth."""
    cycles = [fft.fftfreq(_TEXTURE_CELLS, _TEXTURE_STEP_MM)] * 2 + [fft.rfftfreq(_TEXTURE_CELLS, _TEXTURE_STEP_MM)]
    x, y, z = np.meshgrid(*(each.astype(np.float32) for each in cycles), indexing="ij", sparse=True)
    fields = []
    for across_mm, forwards_mm in ((2.2, 4.5), (1.4, 1.8), (5.0, 9.0), (6.0, 11.0)):  # drawn out towards the nipple
        envelope = np.exp(np.maximum(-2 * np.pi**2 * (across_mm**2 * (x * x + z * z) + forwards_mm**2 * y * y), -30))
        field = fft.irfftn(envelope * rng.standard_normal((*envelope.shape, 2), np.float32).view(np.complex64)[..., 0])
        fields.append((field - field.mean()) / field.std())
    return np.pad(np.stack(fields, -1), [(0, 1)] * 3 + [(0, 0)], "wrap")


def _look_up(textures: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Linear interpolation of all the textures at once, `(4, n)`."""
    cells = np.floor(points / _TEXTURE_STEP_MM)
    fractions, side = points / _TEXTURE_STEP_MM - cells, _TEXTURE_CELLS + 1
    x, y, z = cells.astype(np.intp) % _TEXTURE_CELLS
    first, table = (x * side + y) * side + z, textures.reshape(-1, 4)
    corners = [table.take(first + (i * side + j) * side + k, axis=0).T.copy() for i, j, k in np.ndindex(2, 2, 2)]
    for fraction in fractions[::-1]:
        corners = [low + (high - low) * fraction for low, high in zip(corners[::2], corners[1::2], strict=True)]
    return corners[0]
