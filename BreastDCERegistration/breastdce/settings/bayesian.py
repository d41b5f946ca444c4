"""The settings of Hayton 1999."""

from dataclasses import dataclass

from breastdce.settings.fields import Group, setting

SIMILARITIES = ("mi", "nmi", "ncc", "l1", "l2")
# Sections 2 and 5 to 8. The paper gives no other values, and has no flattening and no further passes.
HAYTON_1999 = {
    "dimensions": "2d",
    "bias_compensation": True,
    "bayesian.similarity": "mi",
    "bayesian.search_mm": 25,
    "bayesian.flatten": False,
    "bayesian.subvoxel_passes": 0,
}


@dataclass(frozen=True)
class BayesianSettings(Group):
    """The paper names these parameters but gives no values. The defaults were chosen on simulated motion.

    Sizes are for 3D. Slice by slice, the working voxel is half as large, and nodes and knots are a third closer.
    """

    similarity: str = setting(
        "mi",
        "How two windows are compared: mutual information (mi), its normalised form (nmi), "
        "rectified normalised cross-correlation (ncc), or the L1 or L2 error.",
        choices=SIMILARITIES,
    )
    search_mm: float = setting(25.0, "The largest motion looked for, along each axis.", within=(1, 60))
    scales: int = setting(3, "The number of scales from coarse to fine.", within=(1, 8))
    scale_ratio: float = setting(2.0, "How much coarser each scale is than the next.", within=(1.1, 3))
    voxel_mm: float = setting(
        1.5, "The working voxel at the finest scale, which is halved when working slice by slice.", within=(0.2, 8)
    )
    window_mm: float = setting(
        13.0, "The width of the similarity window at the finest scale, up to 39 working voxels.", within=(1, 40)
    )
    node_spacing_mm: float = setting(
        9.0, "The distance between motion estimates (delta x) at the finest scale.", within=(0.5, 40)
    )
    iterations: int = setting(3, "Bayesian updates (Eq 7) at each scale.", within=(0, 50))
    sigma_vox: float = setting(
        2.0, "How far neighbours' motions may differ (sigma_u of Eq 5), in working voxels.", within=(0.05, 50)
    )
    epsilon_vox: int = setting(
        2, "The reach of the maximum in Eq 5 (epsilon), in working voxels along each axis.", within=(0, 20)
    )
    knot_spacing_mm: float = setting(
        16.0, "The distance between spline control points at the finest scale.", within=(4, 200)
    )
    smoothness: float = setting(
        500.0, "The weight of the bending energy (rho of Eq 12) at the finest scale, in mm^4.", within=(0.01, 1e7)
    )
    subvoxel_passes: int = setting(3, "Further passes at each scale, one voxel in reach.", within=(0, 20))
    flatten: bool = setting(True, "Even out local brightness and contrast before comparing the images.")
