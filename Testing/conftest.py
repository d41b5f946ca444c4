import os
from pathlib import Path

import pytest
from hypothesis import settings

from real_data import study

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder named by BREASTDCE_DATA, which holds exams/NAME/{*.tar.xz, exam.json, labels.nii.gz}."""
    if not os.environ.get("BREASTDCE_DATA"):
        pytest.skip("BREASTDCE_DATA does not name a folder of real exams")
    return Path(os.environ["BREASTDCE_DATA"])


@pytest.fixture(scope="session")
def real_study(real_data):
    """`real_study(name)` is the folder of that exam's DICOM files. It is shared, so leave it as it is."""
    return study
