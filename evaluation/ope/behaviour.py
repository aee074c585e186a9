"""The probability of each logged action, for cohorts that do not record it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.neural_network import MLPClassifier

from healthgym_env.offline import Transitions

FLOOR = 1e-4  # spread over all actions, so that no logged action is called impossible
_BATCHES = (256, 256, 256, 256, 512, 512, 1024, 2048)  # growing, which settles the fit as a falling rate would
_UPDATES_A_ROUND = 100
_PENALTY = 10.0
_CALIBRATION_ROWS = 50_000
_BINS = 10


@dataclass(frozen=True)
class Calibration:
    """How well estimated probabilities fit the actions of people whom the model did not see."""

    log_loss: float
    error: float  # the mean gap between the likeliest action's probability and how often it was taken, in ten bins
    temperature: float


def estimate_behaviour(
    log: Transitions, features: np.ndarray, halves: np.ndarray, seed: int
) -> tuple[np.ndarray, Calibration]:
    """Each half's probabilities (transitions, actions) from a small network fitted on the other, then calibrated."""
    rng = np.random.default_rng(seed)
    logits = np.empty((len(log), log.cohort.task.action_count), dtype=np.float32)
    for half in (halves, ~halves):
        network = _fit(features[~half], log.actions[~half], logits.shape[1], rng)
        logits[half] = np.log(np.maximum(network.predict_proba(features[half]), 1e-30))

    sample = rng.choice(len(log), min(len(log), _CALIBRATION_ROWS), replace=False)
    sampled, actions = logits[sample], log.actions[sample]
    temperature = minimize_scalar(
        lambda temperature: _log_loss(_probs(sampled, temperature), actions), bounds=(0.2, 50), options={"xatol": 1e-3}
    ).x
    probs = _probs(logits, temperature)
    return probs, Calibration(_log_loss(probs, log.actions), calibration_error(probs, log.actions), float(temperature))


def calibration_error(probs: np.ndarray, actions: np.ndarray) -> float:
    confidence = probs.max(axis=1)
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - (probs.argmax(axis=1) == actions))).sum() / len(actions))


def _fit(features: np.ndarray, actions: np.ndarray, action_count: int, rng: np.random.Generator) -> MLPClassifier:
    """A fixed count of updates, whatever the cohort's size; the fewer the rows, the stronger the penalty."""
    network = MLPClassifier((64,), learning_rate_init=5e-3, shuffle=False, random_state=rng.integers(2**32))
    for batch in _BATCHES:
        picks = rng.integers(len(actions), size=batch * _UPDATES_A_ROUND)
        network.set_params(batch_size=batch, alpha=_PENALTY * batch / len(actions))  # sklearn divides it by the batch
        network.partial_fit(features[picks], actions[picks], classes=np.arange(action_count))
    return network


def _probs(logits: np.ndarray, temperature: float) -> np.ndarray:
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)) / np.float32(temperature))
    return (1 - FLOOR) * odds / odds.sum(axis=1, keepdims=True) + FLOOR / logits.shape[1]


def _log_loss(probs: np.ndarray, actions: np.ndarray) -> float:
    return float(-np.log(probs[np.arange(len(actions)), actions]).mean(dtype=float))
