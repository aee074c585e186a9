"""The noise that a stepwise network turns into patients."""

from functools import cache
from statistics import NormalDist

import numpy as np

from healthgym_env.simulation.noise import bits

GUMBEL, NORMAL, LOGISTIC = range(3)
_QUANTILES = 2**16
_AHEAD = 32  # steps


class NetworkNoise:
    """A row of noise for each patient. Shifting an option's Gumbel noise shifts its log-odds."""

    def __init__(self, kinds: np.ndarray, stream: int) -> None:
        self._offsets, self._stream = kinds.astype(np.intp) * _QUANTILES, stream
        self._ahead: tuple[tuple[int, int] | None, np.ndarray] = None, np.empty(0)

    def __call__(self, keys: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(patients,), (patients,) -> (patients, kinds) float32"""
        count = len(self._offsets)
        halves = bits(keys, steps, (count + 1) // 2, self._stream).view(np.uint16)[:, :count]
        return _quantiles().take(halves + self._offsets)

    def stepping(self, keys: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The same noise, read-only. A lone patient's is made many steps ahead, which takes hardly longer than one."""
        if len(keys) != 1:
            return self(keys, steps)
        block, place = divmod(steps.item(), _AHEAD)
        made_for, noise = self._ahead
        if made_for != (keys.item(), block):
            noise = self(keys, block * _AHEAD + np.arange(_AHEAD))
            self._ahead = (keys.item(), block), noise
        return noise[place : place + 1]


@cache
def _quantiles() -> np.ndarray:
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    lower = np.array(list(map(NormalDist().inv_cdf, shares[: _QUANTILES // 2].tolist())))
    normal = np.concatenate([lower, -lower[::-1]])
    return np.concatenate([-np.log(-np.log(shares)), normal, np.log(shares / (1 - shares))]).astype(np.float32)
