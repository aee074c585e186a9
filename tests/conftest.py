import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def open_data():
    """The folder of open patient data, which is not part of the project."""
    if not os.environ.get("HEALTHGYM_OPEN_DATA"):
        pytest.skip("HEALTHGYM_OPEN_DATA is not set")
    return Path(os.environ["HEALTHGYM_OPEN_DATA"])
