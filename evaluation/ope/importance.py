"""Importance sampling: averages over logged stays, each weighted by how much likelier a policy makes its actions."""

from collections.abc import Iterable

import numpy as np
from scipy.special import logsumexp

from evaluation.ope.intervals import ValueEstimate, effective_count, pooled_count

MIN_MEAN_WEIGHT = 0.9  # the weights of a log that holds all of a policy's likely paths average 1
UNSEEN_DISTANCE = 0.75  # in standard deviations; on the ward, 0.5 gave too little coverage and 1 too much

# The stays that have a transition at one step, its log of policy over behaviour probability, and an amount for each.
Step = tuple[np.ndarray, np.ndarray, np.ndarray]


def weighted_sum(steps: Iterable[Step], people: np.ndarray, start: np.ndarray | None = None) -> ValueEstimate:
    """The sum over steps of each step's weighted mean amount, plus the plain mean of `start`. (stays,), (stays,)

    A stay that has ended keeps its weight and adds nothing. Where no weight is left, there is no estimate, unless
    `start` holds a model's values: the amounts are then corrections, and the model goes uncorrected.

    The heaviest weights are the likeliest to be missing from a log, which then looks steadier than it is. So whatever
    the mean weight lacks of 1 enters the interval as one more person, who lies `UNSEEN_DISTANCE` from the mean.
    """
    count = len(people)
    log_weights = np.zeros(count)
    value = 0.0 if start is None else float(start.mean())
    influence = np.zeros(count) if start is None else (start - value) / (count - 1)
    sizes, present, unseen = [], [], 0.0
    for stays, log_ratios, amounts in steps:
        log_weights[stays] += log_ratios
        if log_weights.max() == -np.inf:
            return ValueEstimate.of(np.nan if start is None else value, influence, 0, [])
        log_total = logsumexp(log_weights)
        weights, mean_weight = np.exp(log_weights - log_total), np.exp(min(log_total - np.log(count), 0))
        mean = weights[stays] @ amounts
        deviations = np.full(count, -mean)
        deviations[stays] += amounts
        value += mean
        influence += weights * deviations / np.maximum(1 - weights, 1e-12)
        unseen += UNSEEN_DISTANCE * (1 - mean_weight) * np.sqrt(weights @ deviations**2)
        sizes.append(effective_count(np.bincount(people, weights)))
        present.append(len(stays))

    doubts = [f"the log holds about {mean_weight:.0%} of the policy's paths"] if mean_weight < MIN_MEAN_WEIGHT else []
    return ValueEstimate.of(
        value, np.append(np.bincount(people, influence), unseen), pooled_count(sizes, present), doubts
    )
