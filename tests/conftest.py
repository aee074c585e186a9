import os
import signal
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from torch.overrides import TorchFunctionMode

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


class LikeAGpu(TorchFunctionMode):
    """Refuses tensors from two devices in one call, as CUDA does. A meta tensor has no values, so it reads as ones."""

    def __init__(self):
        super().__init__()
        self.on_device = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, given = function.__name__, [*args, *(kwargs or {}).values()]
        parts = [part for item in given for part in (item if isinstance(item, list | tuple) else [item])]
        devices = {part.device for part in parts if isinstance(part, torch.Tensor) and (part.ndim or part.is_meta)}
        if torch.device("meta") in devices:
            assert len(devices) == 1 or name in ("to", "_has_compatible_shallow_copy_type", "__set__"), (
                f"{name} mixes them"
            )
            self.on_device.add(name)
            if name in ("cpu", "__bool__"):
                return function(torch.ones_like(args[0], device="cpu"))
        return function(*args, **kwargs or {})


@pytest.fixture
def like_a_gpu():
    return LikeAGpu()
