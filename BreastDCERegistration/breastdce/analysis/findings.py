"""What an analysis finds. It holds no images, so it is small enough to store and to pass between processes."""

from dataclasses import dataclass, field

from breastdce.analysis.protocol import Protocol
from breastdce.analysis.time_curves import Curve
from breastdce.analysis.timing import Timing
from breastdce.analysis.tumour import TumourVolume
from breastdce.image.selection import Selection
from breastdce.settings.analysis import AnalysisSettings


@dataclass(frozen=True, eq=False)
class Compared[Measure]:
    """One measurement of the same voxels, with the motion left in and with it removed."""

    before: Measure
    after: Measure


@dataclass(frozen=True)
class Place:
    """Where a region lies. Distances are from its edge."""

    quadrant: str | None = None  # such as "upper outer", or "central"
    clock: int | None = None  # 1 to 12, facing the patient
    depth: str | None = None  # the "anterior", "middle" or "posterior" third
    nipple_mm: float | None = None
    skin_mm: float | None = None
    wall_mm: float | None = None


@dataclass(frozen=True, eq=False)
class Region:
    """An enhancing region, found or drawn: a place to look at, not a diagnosis. A withheld figure is None."""

    rank: int  # from 1
    side: str | None  # the patient's "left" or "right", if that is known
    centre_lps: tuple[float, ...]  # its voxel that is nearest to its middle
    volume_ml: float | None
    peak_percent: float | None  # the highest early enhancement of any 3 x 3 x 3 block of it
    curve_type: str  # the worst in it: "washout", "plateau", "persistent", "none" or "no data"
    type_percents: dict[str, float]  # how its voxels divide among the three types; empty without late data
    motion_mm: float  # its mean displacement, in the phase where that is largest
    volume_change_percent: float  # acquired against corrected, in the phase where that is furthest from 0
    voxels: Selection
    curve: Compared[Curve]  # of the voxels that it fills well
    site: str = "breast"  # or "axilla"
    axes_mm: tuple[float, ...] | None = None  # the longest diameter, and the widths across it
    place: Place = Place()
    initial_percent: float | None = None  # of its mean curve
    time_to_enhancement_s: float | None = None  # these two only in an ultrafast series
    max_slope_percent_s: float | None = None
    withheld: dict[str, str] = field(default_factory=dict)  # causes, by figure
    means: dict[str, float | None] = field(default_factory=dict)  # in the exam's other images, by their names
    worst_lps: tuple[float, ...] | None = None  # the 4 mm of it that wash out most, or rise least
    worst_curve: Curve | None = None
    name: str = ""  # if the reader gave it one
    is_drawn: bool = False  # its outline is the user's, and so its size is that of the mask

    @property
    def diameter_mm(self) -> float | None:
        return self.axes_mm[0] if self.axes_mm else None

    @property
    def short_axis_mm(self) -> float | None:
        """The widest across the longest diameter, by which a node is judged."""
        return self.axes_mm[1] if self.axes_mm else None


@dataclass(frozen=True)
class BreastSummary:
    side: str | None
    background_percent: float | None  # the initial enhancement of its gland; None if it has too little
    extent_mm: float | None  # the longest distance across all of its regions


@dataclass(frozen=True, eq=False)
class TumourPart:
    """Tumour volume in one box, lesion or breast."""

    place: str
    volume: TumourVolume  # after correction
    corners_lps: tuple[tuple[float, ...], ...] = ()  # of a box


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
    protocol: Protocol = Protocol()
    drawn: tuple[Region, ...] = ()  # the user's lesions
    breasts: tuple[BreastSummary, ...] = ()
    tumour_parts: tuple[TumourPart, ...] = ()
    warnings: tuple[str, ...] = ()  # those of the notes that say how the exam differs from the usual
    boxes: tuple[Selection, ...] = ()  # the tumour boxes and the omit boxes that it was given
    omit: tuple[Selection, ...] = ()
    is_edited: bool = False  # the reader has changed the list of regions

    @property
    def kinetics_unreliable(self) -> bool:
        """Whether maps, regions and tumour volume rest on an unreliable phase."""
        return self.uses_unreliable(*self.timing.used)

    def tumour_of(self, region: Region) -> TumourVolume | None:
        """None for a node, and in an exam that has no tumour volume."""
        place = f"{'drawn lesion' if region in self.drawn else 'region'} {region.rank}"
        return next((part.volume for part in self.tumour_parts if part.place == place), None)

    def uses_unreliable(self, *phases: int) -> bool:
        return any(index in self.unreliable for index in phases)
