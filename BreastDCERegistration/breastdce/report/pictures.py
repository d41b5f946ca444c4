"""Slices and projections as pictures: small palette images, with marks in millimetres for SVG to draw over them."""

from __future__ import annotations

from base64 import b64encode
from dataclasses import dataclass, field
from io import BytesIO

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from skimage import measure

from breastdce.analysis import COLOURS, CurveType
from breastdce.image.grid import Grid
from breastdce.views import Hanging, View

GREYS = 128  # then the colour of each curve type, and last the darker stripe of "no data"
PALETTE = np.array(
    [
        *np.linspace([0, 0, 0], [255, 255, 255], GREYS).round(),
        *(COLOURS[kind] for kind in CurveType if kind),
        np.array(COLOURS[CurveType.NO_DATA]) // 2,
    ],
    np.uint8,
)
# From consistent to inconsistent: clear, then ever warmer and more opaque. Red, green, blue and opacity.
HEAT = np.array([[40, 120, 255, 0], [40, 170, 255, 110], [255, 220, 0, 150], [255, 120, 0, 180], [235, 30, 30, 200]])
HEAT_TOP_MM = 4.0
PART_NAMES = ("breast", "breast", "axilla", "axilla", "chest wall", "inside")  # for the labels from 1
PART_COLOURS = {"breast": (0, 220, 120), "axilla": (255, 210, 0), "chest wall": (255, 70, 70), "inside": (60, 120, 255)}
PART_OPACITY = 56


@dataclass(eq=False)
class Picture:
    """One slice, hung as radiologists expect. Marks are placed in millimetres from its top left corner."""

    hanging: Hanging
    image: Image.Image
    overlay: Image.Image | None = None
    lines: str = ""  # an SVG path
    labels: list[tuple[str, float, float]] = field(default_factory=list)
    side: str = ""  # which breast a sagittal picture shows, since its edges cannot say
    unreliable: bool = False

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        grid: Grid,
        view: View,
        window: tuple[float, float],
        no_data: np.ndarray | None = None,
        types: np.ndarray | None = None,
    ) -> Picture:
        """`values` are on `grid`, which is one voxel thick along the axis of `view`. `types` are `CurveType` labels."""
        hanging, (low, high) = Hanging.of(grid, view), window
        shades = np.clip((hanging.turn(values)[0] - np.float32(low)) / (high - low), 0, 1)
        indices = np.round(shades * (GREYS - 1)).astype(np.uint8)
        if types is not None:
            labels = hanging.turn(types)[0]
            indices = np.where(labels, labels + np.uint8(GREYS - 1), indices)
        if no_data is not None:
            stripes = np.indices(indices.shape).sum(0) // 3 % 2  # so that it shows in black and white too
            indices = np.where(hanging.turn(no_data)[0], len(PALETTE) - 1 - stripes, indices).astype(np.uint8)
        image = Image.fromarray(np.ascontiguousarray(indices))
        image.putpalette(PALETTE.tobytes())
        return cls(hanging, image)

    @property
    def size_mm(self) -> tuple[float, float]:
        _, height, width = (self.hanging.grid.spacing_mm * self.hanging.grid.shape).tolist()
        return width, height

    @property
    def scale_bar_mm(self) -> int:
        return max(length for length in (1, 5, 10, 20, 50) if length == 1 or length <= self.size_mm[0] / 4)

    @property
    def has_no_data(self) -> bool:
        return bool(np.asarray(self.image).max() >= len(PALETTE) - 2)

    @property
    def layers(self) -> list[str]:
        """The image and its overlay, as addresses that hold their own data."""
        return [_data_address(image) for image in (self.image, self.overlay) if image]

    def place_mm(self, points_lps: ArrayLike) -> np.ndarray:
        """`(..., 2)`: how far to the right and down each point is seen."""
        grid = self.hanging.grid
        return ((grid.lps_to_index(points_lps) + 0.5) * grid.spacing_mm)[..., :0:-1]

    def add_heat(self, error_mm: np.ndarray, inside: np.ndarray) -> None:
        """Lay a map in millimetres over the picture. Both arrays are on the picture's grid."""
        steps, at = np.linspace(0, HEAT_TOP_MM, len(HEAT)), self.hanging.turn(error_mm * inside)[0]
        scale = np.linspace(0, HEAT_TOP_MM, 64)
        colours = np.stack([np.interp(scale, steps, channel) for channel in HEAT.T], -1)
        levels = np.round(np.clip(at / HEAT_TOP_MM, 0, 1) * (len(scale) - 1))
        self.overlay = Image.fromarray(np.ascontiguousarray(levels, np.uint8))
        self.overlay.putpalette(colours.astype(np.uint8).tobytes(), "RGBA")

    def add_parts(self, labels: np.ndarray) -> None:
        """Tint the picture by the anatomy's labels, which are on its grid."""
        self.overlay = Image.fromarray(np.ascontiguousarray(self.hanging.turn(labels)[0]))
        colours = [[0, 0, 0, 0], *([*PART_COLOURS[name], PART_OPACITY] for name in PART_NAMES)]
        self.overlay.putpalette(np.array(colours, np.uint8).tobytes(), "RGBA")

    def add_outline(self, mask: np.ndarray) -> None:
        """Draw around a mask on the picture's grid."""
        for contour in measure.find_contours(np.pad(self.hanging.turn(mask)[0], 1), 0.5):
            points_mm = (contour - 0.5) * self.hanging.grid.spacing_mm[1:]
            self.lines += "M" + " ".join(f"{right:.2f},{down:.2f}" for down, right in points_mm)

    def add_ring(self, centre_lps: ArrayLike, radius_mm: float, label: str = "") -> None:
        right, down = self.place_mm(centre_lps).tolist()
        arc = f"a{radius_mm:.1f} {radius_mm:.1f} 0 1 0 "
        self.lines += f"M{right - radius_mm:.1f} {down:.1f}{arc}{2 * radius_mm:.1f} 0{arc}{-2 * radius_mm:.1f} 0"
        if label:
            self.labels.append((label, right + radius_mm, down))

    def add_arrows(self, tails_lps: np.ndarray, heads_lps: np.ndarray) -> None:
        tails, heads = (self.place_mm(points) @ [1, 1j] for points in (tails_lps, heads_lps))
        for tail, head in zip(tails, heads, strict=True):
            if length_mm := abs(head - tail):
                barb = (tail - head) * min(0.45, self.size_mm[0] / 100 / length_mm)
                points = (tail, head, head + barb * (1 + 0.5j), head, head + barb * (1 - 0.5j))
                self.lines += "M" + " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)


def _data_address(image: Image.Image) -> str:
    encoded = BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    return "data:image/png;base64," + b64encode(encoded.getvalue()).decode()
