"""Noise that is a pure function of a patient's key and step, so that no action or neighbour can change it."""

from functools import cache

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_30, _27, _31 = np.uint64(30), np.uint64(27), np.uint64(31)
_STEP_STRIDE = np.uint64((0x9E3779B97F4A7C15 << 32) % 2**64)


def patient_keys(seed: int, places: np.ndarray, episodes: np.ndarray | int = 0) -> np.ndarray:
    """The key of the patient at each place in a batch, in that place's given episode. (patients,) uint64"""
    return derive(place_keys(seed, places), episodes)


def place_keys(seed: int, places: np.ndarray) -> np.ndarray:
    """The key of each place in a batch, from which those of its episodes derive. (places,) uint64"""
    return derive(np.random.SeedSequence(seed).generate_state(1, np.uint64), places)


def derive(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """New keys, whose noise is independent of that of `keys` and of any other salt."""
    return _mix(_mix(keys.copy()) + (np.atleast_1d(salt).astype(np.uint64) + np.uint64(1)) * _GOLDEN)


def bits(keys: np.ndarray, steps: np.ndarray, count: int, stream: int = 0) -> np.ndarray:
    """Random words. Each stream of one key and step is independent. (patients, count) uint32"""
    origins = keys + steps.astype(np.uint64) * _STEP_STRIDE
    return _mix(origins[:, None] + _counters(count, stream)).view(np.uint32)[:, :count]


def uniform(keys: np.ndarray, steps: np.ndarray, count: int, stream: int = 0) -> np.ndarray:
    """Numbers strictly between 0 and 1. (patients, count) float64"""
    return (bits(keys, steps, count, stream) + 0.5) * 2.0**-32


def choose(probs: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Draw from each row of probabilities. (patients, options), (patients,) -> (patients,)"""
    cumulative = probs.cumsum(axis=1)
    return (cumulative < uniforms[:, None] * cumulative[:, -1:]).sum(axis=1)


@cache
def _counters(count: int, stream: int) -> np.ndarray:
    return (np.arange((count + 1) // 2, dtype=np.uint64) + np.uint64(stream << 24)) * _GOLDEN


def _mix(words: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, in place."""
    words ^= words >> _30
    words *= _FIRST
    words ^= words >> _27
    words *= _SECOND
    words ^= words >> _31
    return words
