"""Changing the known exam, and checking what the reader says of it."""

import re

import numpy as np
import pytest

from breastdce.errors import InputError
from breastdce.io import inspect, read_exam
from scanners.forms import (
    PATIENT,
)


def refusal(folder, pattern, **choices):
    """`read_exam` raises it, `inspect` shows it, and it names neither the patient nor the path."""
    with pytest.raises(InputError, match=pattern) as raised:
        read_exam(folder, **choices)
    assert inspect(folder, **choices).problem == raised.value.message
    assert not any(secret in str(raised.value) for secret in (*PATIENT.values(), "Müller", folder.name))


def noted(exam, pattern):
    return any(re.search(pattern, note) for note in exam.notes)


def changed(images, phases, **tags):
    return [image.changed(**tags) if image.phase in phases else image for image in images]


def moved(images, phases, by_mm):
    return [
        image.changed(ImagePositionPatient=np.add(image.tags["ImagePositionPatient"], by_mm).round(6).tolist())
        if image.phase in phases
        else image
        for image in images
    ]
