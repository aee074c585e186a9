"""A mean over patients, with its uncertainty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

_UPPER = 0.975


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% confidence interval."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".4g"
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)

    @staticmethod
    def of_mean(samples: np.ndarray) -> Estimate:
        """Student's t interval; unbounded for one sample."""
        count, mean = len(samples), float(np.mean(samples))
        half = float(stdtrit(count - 1, _UPPER) * np.std(samples, ddof=1) / count**0.5) if count > 1 else np.inf
        return Estimate(mean, mean - half, mean + half)

    @staticmethod
    def of_share(events: np.ndarray) -> Estimate:
        """Wilson's interval, which stays honest where no patient, or every one, had the event."""
        share, weight = float(np.mean(events)), float(ndtri(_UPPER)) ** 2 / len(events)
        centre, half = share + weight / 2, (weight * share * (1 - share) + weight**2 / 4) ** 0.5
        return Estimate(share, max((centre - half) / (1 + weight), 0.0), min((centre + half) / (1 + weight), 1.0))
