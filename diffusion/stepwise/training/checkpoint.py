"""The state of a fit on disk, so that a killed one can go on."""

import time
from pathlib import Path

import safetensors.torch
from torch import Tensor

from healthgym_env.errors import HealthGymError, notify
from healthgym_env.files import atomic_path

_SECONDS = 15


class Checkpoint:
    def __init__(self, path: Path, fingerprint: str) -> None:
        """The `fingerprint` is of the data and settings: another fit's state is never taken up."""
        self.path, self._fingerprint = path, fingerprint
        self._saved_at, self._has_failed = time.monotonic(), False

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at > _SECONDS

    def save(self, state: dict[str, Tensor]) -> None:
        """A full disk costs the checkpoint, and not the fit."""
        try:
            with atomic_path(self.path) as partial:
                partial.write_bytes(safetensors.torch.save(state, {"fingerprint": self._fingerprint}))
        except (OSError, HealthGymError) as error:
            if not self._has_failed:
                notify(f"Training goes on, but its checkpoint could not be written: {error}")
            self._has_failed = True
        self._saved_at = time.monotonic()

    def restore(self, state: dict[str, Tensor]) -> bool:
        if not self.path.exists():
            return False
        try:
            with safetensors.safe_open(self.path, "pt") as saved:
                if (saved.metadata() or {}).get("fingerprint") != self._fingerprint:
                    notify(f"{self.path} is from other data or settings, so training starts afresh.")
                    return False
                for name, tensor in state.items():
                    tensor.copy_(saved.get_tensor(name))
        except safetensors.SafetensorError:
            raise HealthGymError(f"{self.path}: this checkpoint is damaged; delete it to start afresh.") from None
        return True
