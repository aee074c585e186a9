"""What a policy would have done on each row of logged stays."""

from typing import Any

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.policies.acting import Actor
from healthgym_env.policies.adapters import as_policy
from healthgym_env.policies.stage import EnvLike, stage_of
from healthgym_env.simulation.noise import patient_keys


def policy_probs(policy: Any, cohort: Cohort, history: int = 1, env: EnvLike | None = None) -> np.ndarray:
    """The policy's probabilities on every row, given the logged history up to it. (rows, actions)

    A policy that uses the clinician's probabilities or the mask needs `env`, whose clinician then follows the log.
    """
    simulator = None if env is None else stage_of(env).simulator
    if simulator is not None and simulator.task.columns != cohort.task.columns:
        raise HealthGymError(f"{cohort.source}: its task {cohort.task.name!r} is not the environment's.")
    actor, charts = Actor(as_policy(policy), cohort.task, history), cohort.charts()
    probs = np.empty((len(charts), cohort.task.action_count))
    stays, rows = np.arange(len(cohort)), cohort.starts
    patients = None if simulator is None else simulator.start(patient_keys(0, stays), charts[rows])
    while True:
        clinician_probs = None if patients is None else patients.clinician_probs
        probs[rows] = actor(stays, charts[rows], cohort.steps[rows], clinician_probs)
        staying = rows < cohort.ends[stays]
        if not staying.any():
            return probs
        stays, rows = stays[staying], rows[staying] + 1
        if simulator is not None and patients is not None:
            patients = simulator.advance(patients.take(staying), cohort.actions[rows - 1], charts[rows])
