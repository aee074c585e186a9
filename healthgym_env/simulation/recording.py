"""Play patients to the end of their stays, and write down what happened as a cohort."""

from collections.abc import Callable

import numpy as np

from healthgym_env.cohort import Cohort
from healthgym_env.simulation.noise import choose, uniform
from healthgym_env.simulation.patients import Patients, Simulator

ACTION_STREAM = 64

# Given the patients still in care and their places in the starting batch, the probability of each action.
Chooser = Callable[[Patients, np.ndarray], np.ndarray]


def draw_actions(patients: Patients, probs: np.ndarray) -> np.ndarray:
    """Each patient's action on their current row, from their own noise. (patients, actions) -> (patients,)"""
    return choose(probs, uniform(patients.keys, patients.steps, 1, ACTION_STREAM)[:, 0])


def record(
    simulator: Simulator, patients: Patients, source: str, chooser: Chooser | None = None, first_id: int = 0
) -> Cohort:
    """The stays of `patients` from their current row on, under the clinician or, with its probabilities, `chooser`."""
    task, count = simulator.task, len(patients)
    places = np.arange(count)
    rows, owners, probabilities = [], [], []
    while len(places):
        probs = patients.clinician_probs if chooser is None else chooser(patients, places)
        actions = draw_actions(patients, probs)
        following = simulator.advance(patients, actions)
        row = patients.charts.copy()
        row[:, task.lagged] = following.charts[:, task.lagged]
        rows.append(row)
        owners.append(places)
        if chooser is not None:
            probabilities.append(probs.astype(np.float32))
        staying = ~patients.last
        patients, places = (following, places) if staying.all() else (following.take(staying), places[staying])

    lengths = np.bincount(np.concatenate(owners), minlength=count)
    starts = np.cumsum(lengths) - lengths

    def by_stay(steps: list[np.ndarray]) -> np.ndarray:
        table = np.empty((lengths.sum(), steps[0].shape[1]), dtype=steps[0].dtype)
        for step, (owner, part) in enumerate(zip(owners, steps, strict=True)):
            table[starts[owner] + step] = part
        return table

    values, outcomes = by_stay(rows), task.places("outcome")
    values[:, outcomes] = np.repeat(values[np.ix_(starts + lengths - 1, outcomes)], lengths, axis=0)
    action_probs = by_stay(probabilities) if probabilities else None
    return Cohort(task, values, lengths, first_id + np.arange(count), source, action_probs=action_probs)
