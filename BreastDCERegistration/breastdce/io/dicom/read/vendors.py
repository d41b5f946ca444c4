"""All that we know about particular makers."""

from dataclasses import dataclass
from functools import cache, partial

from breastdce.io.dicom.read.tags import Name, Private, Tags

_ge = partial(Private, "GEMS_ACQU_01", 0x0019)
_philips = partial(Private, "Philips MR Imaging DD 001", 0x2005)
_siemens = partial(Private, "SIEMENS MR HEADER", 0x0019)
_siemens_xa = partial(Private, "SIEMENS MR SDI 02", 0x0021)


@dataclass(frozen=True)
class Vendor:
    """Each field lists attributes to try in turn."""

    sequence_name: tuple[Name, ...] = ()
    duration: tuple[tuple[Name, float], ...] = ()  # with the seconds in its unit
    image_type: tuple[Name, ...] = ()  # more tokens than the standard attribute has; all are taken
    component: tuple[Name, ...] = ()  # 0 for a magnitude image
    gains: tuple[Name, ...] = ()  # of transmitter and receiver; all are compared
    scale_slope: tuple[Name, ...] = ()  # stored value per unit of signal, where that differs from series to series
    dynamic_start_s: tuple[Name, ...] = ()
    frame_group: tuple[Name, ...] = ()  # a private functional group of Enhanced files
    b_value: tuple[Name, ...] = ()
    trigger_time_is_best: bool = False  # within one series, it is surer than the acquisition time


_VENDORS = {
    "GE": Vendor(
        sequence_name=(_ge(0x9C, "LO"),),
        duration=((_ge(0x5A, "FL"), 1e-6),),
        component=(Private("GEMS_PARM_01", 0x0043, 0x2F, "SS"),),
        gains=(_ge(0xF9, "DS"), _ge(0x8A, "SS"), _ge(0x8B, "SS")),
    ),
    "SIEMENS": Vendor(
        duration=((_siemens(0x0B, "DS"), 1e-3),),
        image_type=(_siemens_xa(0x75, "CS"),),
        b_value=(_siemens(0x0C, "IS"),),
        frame_group=(_siemens_xa(0xFE, "SQ"),),
    ),
    "PHILIPS": Vendor(
        duration=((_philips(0x33, "FL"), 1.0),),
        scale_slope=(_philips(0x0E, "FL"),),
        dynamic_start_s=(_philips(0xA0, "FL"),),
        frame_group=(Private("Philips MR Imaging DD 005", 0x2005, 0x0F, "SQ"),),
        trigger_time_is_best=True,
    ),
}
_CREATORS = {"GE": (0x00190010, b"GEMS"), "SIEMENS": (0x00190010, b"SIEMENS"), "PHILIPS": (0x20050010, b"PHILIPS")}


@cache
def _named(manufacturer: str) -> Vendor | None:
    return next((vendor for name, vendor in _VENDORS.items() if manufacturer.upper().startswith(name)), None)


def vendor_of(tags: Tags) -> Vendor:
    """By the manufacturer's name or, where an anonymiser replaced it, by the private blocks that are left."""
    if vendor := _named(tags.text("Manufacturer")):
        return vendor
    for name, (tag, creator) in _CREATORS.items():
        if tags.raw(tag).upper().startswith(creator):
            return _VENDORS[name]
    return Vendor()
