"""What a policy would have done on each row of logged stays."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.policies.acting import Actor
from healthgym_env.policies.adapters import as_policy
from healthgym_env.policies.stage import EnvLike, stage_of
from healthgym_env.simulation.noise import derive, patient_keys
from healthgym_env.simulation.patients import Patients, Simulator

_REDRAWS = 32  # and no more, since past its horizon a simulator ends every stay


def policy_probs(
    policy: Any, cohort: Cohort, history: int = 1, env: EnvLike | None = None, clinician_probs: np.ndarray | None = None
) -> np.ndarray:
    """The policy's probabilities on every row, given the logged history up to it. (rows, actions)

    A policy that uses the clinician's probabilities or the mask needs either `env`, whose clinician then follows the
    log, or `clinician_probs` (rows, actions).
    """
    actor, charts = Actor(as_policy(policy), cohort.task, history), cohort.charts()
    probs = np.empty((len(charts), cohort.task.action_count))
    clinician: Iterator[np.ndarray | None] = repeat(None)
    if clinician_probs is not None:
        if env is not None or clinician_probs.shape != probs.shape:
            raise HealthGymError(f"Give either env, or clinician_probs of shape {probs.shape}.")
        clinician = (clinician_probs[rows] for _, rows in _steps(cohort))
    elif env is not None:
        clinician = _clinician_probs(stage_of(env).simulator, cohort, charts)
    for (stays, rows), usual in zip(_steps(cohort), clinician, strict=False):
        probs[rows] = actor(stays, charts[rows], cohort.steps[rows], usual)
    return probs


def _steps(cohort: Cohort) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each step, the stays that reach it, and their rows."""
    stays = np.arange(len(cohort))
    for step in range(cohort.lengths.max()):
        stays = stays[cohort.lengths[stays] > step]
        yield stays, cohort.starts[stays] + step


def _clinician_probs(simulator: Simulator, cohort: Cohort, charts: np.ndarray) -> Iterator[np.ndarray]:
    if simulator.task.columns != cohort.task.columns:
        raise HealthGymError(f"{cohort.source}: its task {cohort.task.name!r} is not the environment's.")

    def arrive(before: Patients | None, rows: np.ndarray, attempt: int) -> Patients:
        keys = derive(patient_keys(0, cohort.stays[rows]), attempt)
        if before is None:
            return simulator.start(keys, charts[rows])
        before.keys = keys
        return simulator.advance(before, cohort.actions[rows - 1], charts[rows])

    before = None
    for stays, rows in _steps(cohort):
        patients, going_on = arrive(before, rows, 0), rows < cohort.ends[stays]
        # A simulator draws for itself whether a stay ends, and its clinician acts otherwise on a last row.
        for attempt in range(1, _REDRAWS):
            early = np.flatnonzero(patients.last & going_on)
            if not len(early):
                break
            patients.put(early, arrive(None if before is None else before.take(early), rows[early], attempt))
        yield patients.clinician_probs
        before = patients.take(going_on)
