"""What the header of a NIfTI, NRRD or MetaImage file says, in one form. Geometry is ITK's, as it is in Slicer."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.image.placement import square_grid

NOT_MAGNITUDE = "holds colour or complex voxels. Export the magnitude images."
TOO_MANY_AXES = "is neither a volume nor a series of volumes. Export one echo or Dixon image, with time as last axis."


class Unreadable(InputError):
    """What is wrong with one file, worded to follow "The file ". The caller says which file it is."""


@dataclass(frozen=True, eq=False)
class VolumeFile:
    format: str
    grid: Grid
    voxel_bytes: int
    count: int  # of volumes: phases, or a vector's components
    volumes: Callable[[Collection[int]], Iterator[np.ndarray]]  # reads the wanted ones, in file order
    times_s: Sequence[float] | None = None
    notes: Sequence[str] = ()


@contextmanager
def damage_explained() -> Iterator[None]:
    """Decompressors and parsers answer a damaged file with errors of every class."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except PermissionError as error:
        raise Unreadable("cannot be opened. Check its permissions.") from error
    except (FileNotFoundError, KeyError) as error:  # the second is a zip's
        raise Unreadable("is missing, or names a data file that is missing. Copy it again.") from error
    except Exception as error:
        raise Unreadable("is truncated or damaged, or is not what its name says. Copy or export it again.") from error


def grid_in(reader: sitk.ImageFileReader, axes: int = 3) -> Grid:
    """The grid of the first two or three axes. A single slice is 1 mm thick."""
    rank, axes = reader.GetDimension(), min(reader.GetDimension(), axes)
    steps_lps, origin_lps, space = np.eye(3), np.zeros(3), min(rank, 3)
    steps_lps[:space, :axes] = (np.reshape(reader.GetDirection(), (rank, rank)) * reader.GetSpacing())[:space, :axes]
    origin_lps[:space] = reader.GetOrigin()[:space]
    return checked_grid([*reader.GetSize()[:axes], 1][:3], steps_lps, origin_lps)


def checked_grid(size_ijk: Sequence[int], steps_lps: np.ndarray, origin_lps: np.ndarray) -> Grid:
    limits.check_grid(size_ijk[::-1])
    grid = square_grid(size_ijk[::-1], steps_lps[:, ::-1], origin_lps)
    if grid is None:
        raise Unreadable("has sheared axes or an impossible voxel size. Resample it, or export it again.")
    return grid
