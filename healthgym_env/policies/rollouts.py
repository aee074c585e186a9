"""Run a policy on many patients at once: to score it, or to log what it does."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from healthgym_env.arguments import checked_count, checked_seed
from healthgym_env.cohort import Cohort
from healthgym_env.envs.masks import action_mask
from healthgym_env.errors import HealthGymError
from healthgym_env.limits import MAX_ROWS
from healthgym_env.offline.arrays import Transitions
from healthgym_env.offline.provenance import LOG_OF
from healthgym_env.policies.acting import Actor
from healthgym_env.policies.adapters import as_policy
from healthgym_env.policies.estimate import Estimate
from healthgym_env.policies.policy import Policy
from healthgym_env.policies.stage import EnvLike, Stage, stage_of
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.patients import Patients
from healthgym_env.simulation.recording import record
from healthgym_env.simulation.starting import start_episodes
from healthgym_env.tasks import format_task

_BATCH = 1024
_FINGERPRINTED = 32  # patients


@dataclass(frozen=True, eq=False, repr=False)
class Rollout:
    """How each patient fared under one policy. `a - b` compares two on the same patients."""

    env: str
    task: str
    seed: int
    discount: float
    returns: np.ndarray  # (patients,)
    lengths: np.ndarray  # (patients,) rows
    events: dict[str, np.ndarray]  # each binary outcome: (patients,) bool
    outside: float  # the share of decisions that the action mask advised against
    reward: str  # its name
    fingerprint: str  # of the task and of the patients as they arrive, which no policy changes

    @property
    def value(self) -> Estimate:
        return Estimate.of_mean(self.returns)

    @property
    def length(self) -> Estimate:
        return Estimate.of_mean(self.lengths)

    @property
    def outcomes(self) -> dict[str, Estimate]:
        """The rate of each binary outcome, such as death."""
        return {name: Estimate.of_share(events) for name, events in self.events.items()}

    def __sub__(self, other: Rollout) -> Estimate:
        """The mean gain in return over `other`, paired patient by patient."""
        if not isinstance(other, Rollout):
            return NotImplemented
        if (self.env, self.seed, len(self.returns)) != (other.env, other.seed, len(other.returns)):
            raise HealthGymError("A paired difference needs the same environment, seed and number of patients.")
        if self.fingerprint != other.fingerprint:
            raise HealthGymError("A paired difference needs the same patients, but the models or subgroups differ.")
        if (self.reward, self.discount) != (other.reward, other.discount):
            raise HealthGymError(
                f"A paired difference needs one reward and discount, not {self.reward} at {self.discount} and "
                f"{other.reward} at {other.discount}."
            )
        return Estimate.of_mean(self.returns - other.returns)

    def __repr__(self) -> str:
        rates = "".join(f", {name} {rate:.1%}" for name, rate in self.outcomes.items())
        return (
            f"<Rollout of {len(self.returns):,} patients in {self.env}: return {self.value}{rates}, "
            f"{self.length.mean:.1f} rows a stay, {self.outside:.1%} of actions outside the mask>"
        )


def rollout(
    policy: Any, env: EnvLike, patients: int = 1000, seed: int = 0, *, discount: float = 1.0, **settings: Any
) -> Rollout:
    """Score anything that `as_policy` takes. One seed gives every policy the same patients.

    `env` is an environment, its id, a built-in task's name, a model or its path. `settings` go to `gym.make`.
    """
    stage = stage_of(env, **settings)
    task = stage.simulator.task
    parts = [
        (Transitions(log, stage.reward).returns(discount), log.lengths, log.values[log.ends], [strayed])
        for log, strayed in _play(as_policy(policy), stage, patients, seed)
    ]
    returns, lengths, last_rows, strayed = map(np.concatenate, zip(*parts, strict=True))
    events = {
        variable.name: last_rows[:, task.index[variable.name]] == variable.levels[1]
        for variable in task.declared
        if variable.role == "outcome" and variable.type == "binary"
    }
    outside = float(strayed.sum() / (lengths - 1).sum())
    reward, fingerprint = stage.reward.name, _fingerprint(stage, min(patients, _FINGERPRINTED), seed)
    return Rollout(stage.name, task.name, seed, discount, returns, lengths, events, outside, reward, fingerprint)


def collect(policy: Any, env: EnvLike, patients: int = 1000, seed: int = 0, **settings: Any) -> Cohort:
    """A log of the patients that `rollout` scores, with the policy's probability of every action on every row."""
    return Cohort.concat([log for log, _ in _play(as_policy(policy), stage_of(env, **settings), patients, seed)])


def _fingerprint(stage: Stage, patients: int, seed: int) -> str:
    """Two models may draw the same first charts, but their clinicians' probabilities still tell them apart."""
    first = start_episodes(stage.simulator, patient_keys(seed, np.arange(patients)), stage.static)
    parts = format_task(stage.simulator.task).encode(), first.charts.tobytes(), first.clinician_probs.tobytes()
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _play(policy: Policy, stage: Stage, patients: int, seed: int) -> Iterator[tuple[Cohort, float]]:
    patients = checked_count("patients", patients, MAX_ROWS // stage.simulator.task.horizon)
    for first in range(0, patients, _BATCH):
        keys = patient_keys(checked_seed(seed), np.arange(first, min(first + _BATCH, patients)))
        yield _play_batch(policy, stage, keys, first)


def _play_batch(policy: Policy, stage: Stage, keys: np.ndarray, first_id: int) -> tuple[Cohort, float]:
    """The log, and the expected number of decisions outside the mask."""
    actor, strayed = Actor(policy, stage.simulator.task, stage.history), []

    def choose(patients: Patients, places: np.ndarray) -> np.ndarray:
        probs = actor(places, patients.charts, patients.steps, patients.clinician_probs)
        strayed.append(np.vdot(probs, ~(action_mask(patients.clinician_probs) | patients.last[:, None])))
        return probs

    started = start_episodes(stage.simulator, keys, stage.static)
    return record(stage.simulator, started, LOG_OF + stage.name, choose, first_id), sum(strayed)
