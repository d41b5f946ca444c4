"""A region in a radiologist's words."""

from breastdce.analysis.findings import Analysis, Region
from breastdce.analysis.time_curves import initial_class
from breastdce.correction.verdict import sided


def dictation(region: Region, analysis: Analysis) -> str:
    """One line, which leaves out what is withheld."""
    place = region.place
    where = [
        sided(region.side, region.site),
        place.quadrant and place.quadrant + " quadrant" * (place.quadrant != "central"),
        place.clock and f"{place.clock} o'clock",
        place.depth and f"{place.depth} third",
    ]
    what = "drawn lesion" if region.is_drawn else "enhancing region"
    if region.axes_mm:
        what += f" of {' x '.join(f'{mm:.0f}' for mm in region.axes_mm)} mm"
        what += (
            f" ({region.volume_ml:.2f} ml)"
            if region.site == "breast"
            else f", short axis {region.short_axis_mm:.0f} mm"
        )
    distances = {"nipple": place.nipple_mm, "skin": place.skin_mm, "chest wall": place.wall_mm}
    size = [what, *(f"{mm:.0f} mm from the {part}" for part, mm in distances.items() if mm is not None)]
    rise, time_s = region.initial_percent, region.time_to_enhancement_s
    kinetics = [
        rise is not None and f"{initial_class(rise)} initial rise ({rise:.0f} %)",
        time_s is not None
        and f"time to enhancement {time_s:.0f} s, maximum slope {region.max_slope_percent_s:.1f} %/s",
        region.curve_type in ("washout", "plateau", "persistent") and f"worst delayed curve {region.curve_type}",
    ]
    first, second, third = (
        ", ".join(part for part in parts if isinstance(part, str)) for parts in (where, size, kinetics)
    )
    first = first.capitalize() + f" ({region.name})" * bool(region.name)
    line = f"{first}: {second}." + f" {third[:1].upper()}{third[1:]}." * bool(third)
    return "UNRELIABLE: " * analysis.kinetics_unreliable + line


def withheld_in_words(region: Region) -> str:
    return "; ".join(f"{figures}: {cause}" for figures, cause in region.withheld.items())
