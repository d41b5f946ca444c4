"""What an analysis finds. It holds no images, so it is small enough to store and to pass between processes."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from breastdce.analysis.selection import Selection
from breastdce.analysis.time_curves import Curve
from breastdce.analysis.timing import Timing
from breastdce.analysis.tumour import TumourVolume
from breastdce.settings.analysis import AnalysisSettings

Measure = TypeVar("Measure")


@dataclass(frozen=True, eq=False)
class Compared(Generic[Measure]):
    """One measurement of the same voxels, with the motion left in and with it removed."""

    before: Measure
    after: Measure


@dataclass(frozen=True, eq=False)
class Region:
    """An enhancing region: a place to look at, not a diagnosis."""

    rank: int  # from 1
    side: str | None  # the patient's "left" or "right", if that is known
    centre_lps: tuple[float, ...]  # its voxel that is nearest to its middle
    volume_ml: float
    peak_percent: float  # the highest early enhancement of any 3 x 3 x 3 block of it
    curve_type: str  # of its mean curve: "washout", "plateau", "persistent", "none" or "no data"
    type_percents: dict[str, float]  # how its voxels divide among the three types; empty without late data
    motion_mm: float  # its mean displacement, in the phase where that is largest
    volume_change_percent: float  # acquired against corrected, in the phase where that is furthest from 0
    voxels: Selection
    curve: Compared[Curve]


@dataclass(frozen=True, eq=False)
class Analysis:
    settings: AnalysisSettings
    timing: Timing
    noise: float  # as `Signals` takes it
    regions: tuple[Region, ...]
    unlisted_regions: int  # how many smaller ones were found
    no_data_ml: float  # of the breast, in the phases that kinetics rest on
    tumour: Compared[TumourVolume] | None
    tumour_place: str  # where it was measured, in words
    curves: dict[str, Compared[Curve]]  # at the places that the user named
    unreliable: tuple[int, ...]  # phases; any figure that uses one is to be flagged
    has_baseline: bool  # without a pre-contrast phase, there are only curves of signal
    notes: tuple[str, ...]
    no_outline: str = ""  # why the breasts were not found, so that no regions were searched for

    @property
    def kinetics_unreliable(self) -> bool:
        """Whether maps, regions and tumour volume rest on an unreliable phase."""
        return self.uses_unreliable(*self.timing.phases)

    def uses_unreliable(self, *phases: int) -> bool:
        return any(index in self.unreliable for index in phases)
