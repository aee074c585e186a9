"""The four estimators, run side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluation.ope.behaviour import Calibration, estimate_behaviour
from evaluation.ope.fitted import RIDGE, FittedQ, long_stays
from evaluation.ope.importance import Step, weighted_sum
from evaluation.ope.intervals import ValueEstimate, effective_count, pooled_count
from healthgym_env.arguments import checked_seed
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.policies import policy_probs
from healthgym_env.policies.stage import EnvLike
from healthgym_env.rewards import RewardLike

NAMES = {
    "wis": "weighted importance sampling",
    "pdis": "per-decision importance sampling",
    "dr": "doubly robust",
    "fqe": "fitted Q evaluation",
}
CROSS_FIT_PEOPLE = 4  # two for each half of a cross-fit
SMOOTH_RIDGE = 100 * RIDGE
RARE = 0.01  # a behaviour probability below which a model has little to go on
MAX_RARE_SHARE = 0.1


@dataclass(frozen=True, repr=False)
class ValueEstimates:
    wis: ValueEstimate
    pdis: ValueEstimate
    dr: ValueEstimate
    fqe: ValueEstimate
    logged: float  # the mean return of the stays as they were treated
    calibration: Calibration | None  # None where the log records its policy's probabilities

    def items(self) -> list[tuple[str, ValueEstimate]]:
        return [(name, getattr(self, name)) for name in NAMES]

    def __repr__(self) -> str:
        lines = [f"{'':33}{'value':>9}  {'95% interval':24}{'effective patients':>18}"]
        for name, e in self.items():
            flag = f"  DO NOT RELY ON THIS: {'; '.join(e.doubts)}" if e.flagged else ""
            interval = f"{e.low:.4g} to {e.high:.4g}"
            lines.append(f"{NAMES[name]:33}{e.value:9.4g}  {interval:24}{e.effective_patients:18,.0f}{flag}")
        lines.append(f"{'as logged':33}{self.logged:9.4g}")
        if self.calibration is not None:
            lines.append(
                f"The behaviour policy was estimated (calibration error {self.calibration.error:.3f}). If clinicians "
                "acted on anything that the table lacks, all four are biased, and no interval or flag shows it."
            )
        return "\n".join(lines)


def estimate_value(cohort: Cohort, policy: Any, **settings: Any) -> ValueEstimates:
    """A policy's mean return on a cohort's patients. It takes the settings of `estimate_values`."""
    return estimate_values(cohort, [policy], **settings)[0]


def estimate_values(
    cohort: Cohort,
    policies: Sequence[Any],
    *,
    reward: RewardLike = None,
    discount: float = 1.0,
    history: int = 1,
    env: EnvLike | None = None,
    seed: int = 0,
) -> list[ValueEstimates]:
    """The estimates of several policies, which share one model of the behaviour policy.

    A policy is anything that `as_policy` takes; `history` is how many observations it sees. Its "clinician" is that of
    `env`, or else whoever treated the cohort. A return ends where its stay does, for whatever reason, as in `rollout`.
    Stays of one row are left out.
    """
    seed = checked_seed(seed)
    log = long_stays(cohort, reward)
    cohort, people = log.cohort, log.cohort.people
    if people.max() + 1 < CROSS_FIT_PEOPLE:
        raise HealthGymError(f"{cohort.source}: an estimate needs {CROSS_FIT_PEOPLE} people with two rows or more.")
    returns, model = log.returns(discount), FittedQ(log, discount)
    halves = (np.random.default_rng(seed).permutation(people.max() + 1) % 2 == 1)[people]

    behaviour, calibration = log.action_probs, None
    if behaviour is None:
        behaviour, calibration = estimate_behaviour(log, model.features, halves[log.stays], seed)
    taken = np.arange(len(log)), log.actions
    if len(impossible := np.flatnonzero(~(behaviour[taken] > 0))):
        patient = cohort.ids[log.stays[impossible[0]]]
        raise HealthGymError(f"{cohort.source}: patient {patient} got an action whose recorded probability is 0.")

    on_rows = np.repeat(behaviour, 1 + (log.terminated | log.truncated), axis=0)  # a last row repeats the one before

    def estimates(policy: Any) -> ValueEstimates:
        probs = policy_probs(policy, cohort, history, env, on_rows if env is None else None)[log.rows]
        with np.errstate(divide="ignore"):
            log_ratios = np.log(probs[taken] / behaviour[taken])

        def steps(amounts: np.ndarray) -> Iterator[Step]:
            for step, rows in enumerate(model.by_step):
                yield log.stays[rows], log_ratios[rows], discount**step * amounts[rows]

        whole_stays = np.arange(len(cohort)), np.bincount(log.stays, log_ratios), returns
        # The weights correct the doubly robust model's bias, so only its noise counts: take the quieter of two.
        plain, smooth = (_cross_fitted(model, probs, halves, ridge) for ridge in (RIDGE, SMOOTH_RIDGE))
        start, errors = min(plain, smooth, key=lambda fit: fit[1] @ fit[1])
        return ValueEstimates(
            wis=weighted_sum([whole_stays], people),
            pdis=weighted_sum(steps(log.rewards), people),
            dr=weighted_sum(steps(errors), people, start),
            fqe=_fitted(model, probs, plain[1], rare_share=probs[behaviour < RARE].sum() / len(log)),
            logged=float(returns.mean()),
            calibration=calibration,
        )

    return [estimates(policy) for policy in policies]


def _cross_fitted(model: FittedQ, probs: np.ndarray, halves: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """First values (stays,) and errors (transitions,), each from a model that did not see its person."""
    row_halves = halves[model.log.stays]
    start, errors = model.backward([probs], row_halves, ridge)
    other_start, other_errors = model.backward([probs], ~row_halves, ridge)
    return np.where(halves, other_start[:, 0], start[:, 0]), np.where(row_halves, other_errors[:, 0], errors[:, 0])


def _fitted(model: FittedQ, probs: np.ndarray, errors: np.ndarray, rare_share: float) -> ValueEstimate:
    log, start, weights = model.log, model.backward([probs])[0][:, 0], model.weights(probs)
    influence = (start - start.mean()) / (len(start) - 1)
    influence += np.bincount(log.stays, weights * model.discount**log.steps * errors)
    people = log.cohort.people
    sizes = [effective_count(np.bincount(people[log.stays[rows]], weights[rows])) for rows in model.by_step]
    doubts = [f"{rare_share:.0%} of its actions are rare in the log"] if rare_share > MAX_RARE_SHARE else []
    effective = pooled_count(sizes, np.bincount(log.steps))
    return ValueEstimate.of(start.mean(), np.bincount(people, influence), effective, doubts)
