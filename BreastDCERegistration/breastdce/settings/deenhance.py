"""The settings of Zheng 2007."""

from dataclasses import dataclass

from breastdce.settings.fields import Group, setting

# Sections 2.2, 2.4 and 3.1. The paper corrects no coil shading.
ZHENG_2007 = {
    "dimensions": "2d",
    "bias_compensation": False,
    "deenhance.degree": 1,
    "deenhance.control_points": 13,
    "deenhance.levels": 15,
    "deenhance.lambda1": 1,
    "deenhance.lambda2": 1,
    "deenhance.lambdas_per": "pixel",
    "deenhance.rounds": 3,
}


@dataclass(frozen=True)
class DeenhanceSettings(Group):
    """docs/deenhance.md gives the paper's values, and the reason wherever a default differs."""

    degree: int = setting(3, "The degree of the B-spline. The paper's experiment uses 1.", choices=(1, 3))
    knot_mm: float = setting(14.0, "The distance between control points.", within=(4, 200))
    control_points: int = setting(
        0, "Control points along each axis, or 0 to go by knot_mm. The paper's experiment uses 13.", within=(0, 64)
    )
    start_bending: float = setting(3000.0, "The weight of the bending energy beside NMI.", within=(1, 1e6))
    bending: float = setting(450.0, "The weight of the bending energy beside SSD.", within=(1, 1e6))
    voxel_mm: float = setting(1.5, "The finest working voxel. A single slice takes half of it.", within=(0.5, 6))
    levels: int = setting(15, "How many levels of enhancement k-means finds.", within=(2, 100))
    lambda1: float = setting(0.05, "The cost of a change of level between neighbours (Eq 5).", within=(0, 10))
    lambda2: float = setting(0.05, "The weight, likewise, of the size of that change (Eq 6).", within=(0, 10))
    lambdas_per: str = setting("mm", "The distance between neighbours that they are for.", choices=("mm", "pixel"))
    rounds: int = setting(
        6, "The most rounds of de-enhancing and registering at each resolution. 0 leaves NMI alone.", within=(0, 50)
    )
    tolerance_mm: float = setting(0.02, "Rounds end once one moves the tissue less than this.", within=(0, 10))
