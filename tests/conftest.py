import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores SIGINT, and so do its children, but tests of Ctrl-C need it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def open_data():
    """The folder of open patient data, which is not part of the project."""
    if not os.environ.get("HEALTHGYM_OPEN_DATA"):
        pytest.skip("HEALTHGYM_OPEN_DATA is not set")
    return Path(os.environ["HEALTHGYM_OPEN_DATA"])
