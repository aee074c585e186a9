"""An estimate, its interval, and the reasons not to trust it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

ENOUGH_PATIENTS = 100  # fewer often means that the heaviest weights were never drawn, which no interval can show


@dataclass(frozen=True)
class ValueEstimate:
    """A policy's mean return, with a 95% interval that allows for sampling error and for nothing else."""

    value: float  # NaN where no logged patient bears on it
    low: float
    high: float
    effective_patients: float  # as many equally weighted patients would give as steady an average
    doubts: tuple[str, ...] = ()

    @property
    def flagged(self) -> bool:
        return bool(self.doubts)

    @staticmethod
    def of(value: float, influence: np.ndarray, effective_patients: float, doubts: list[str]) -> ValueEstimate:
        """`influence` is how far leaving out each person would lower the value. (people,)"""
        if effective_patients < ENOUGH_PATIENTS:
            doubts = [f"rests on about {effective_patients:.0f} patients", *doubts]
        half = _half_width(influence) if effective_patients >= 2 and np.isfinite(value) else np.inf
        low, high = (value - half, value + half) if np.isfinite(half) else (-np.inf, np.inf)
        return ValueEstimate(float(value), float(low), float(high), float(effective_patients), tuple(doubts))


def effective_count(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def pooled_count(sizes: ArrayLike, stays: ArrayLike) -> float:
    """One effective size from that of each step, weighed by the stays that reach it. (steps,), (steps,)

    It is the harmonic mean, since a step's variance goes with the inverse of its size.
    """
    return float(1 / np.average(1 / np.maximum(sizes, 1e-9), weights=np.asarray(stays)))


def _half_width(influence: np.ndarray) -> float:
    """Student's t on the jackknife variance, with as many degrees of freedom as people who carry that variance."""
    squares = influence**2
    return float(stdtrit(effective_count(squares), 0.975) * np.sqrt(squares.sum())) if squares.any() else 0.0
