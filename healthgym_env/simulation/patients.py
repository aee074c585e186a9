"""The state of a batch of patients, and what a simulator does with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from healthgym_env.tasks import Task

_FIELDS = ("keys", "steps", "charts", "last", "clinician_probs")


@dataclass(slots=True)
class Patients:
    """All that is needed to go on, as plain arrays with one row a patient."""

    keys: np.ndarray  # (patients,) uint64: the source of all their noise
    steps: np.ndarray  # (patients,) int64: the current row
    charts: np.ndarray  # (patients, task.columns) float64, as in `Cohort.charts`
    last: np.ndarray  # (patients,) bool: the current row ends the stay
    clinician_probs: np.ndarray  # (patients, actions)
    hidden: dict[str, np.ndarray]  # the simulator's own state, never shown to an agent

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, places: np.ndarray) -> Patients:
        """A copy of the patients at the given places, or where a mask is true."""
        fields = {name: getattr(self, name)[places] for name in _FIELDS}
        return Patients(**fields, hidden={name: array[places] for name, array in self.hidden.items()})

    def put(self, places: np.ndarray, others: Patients) -> None:
        """Overwrite the patients at the given places."""
        for name in _FIELDS:
            getattr(self, name)[places] = getattr(others, name)
        for name, array in self.hidden.items():
            array[places] = others.hidden[name]


class Simulator(Protocol):
    """Holds no patient state, changes no argument, and survives pickling. Its noise streams are 0 to 63."""

    @property
    def task(self) -> Task: ...

    def start(self, keys: np.ndarray, charts: np.ndarray | None = None) -> Patients:
        """Patients at step 0: drawn, or with the given first charts."""

    def advance(self, patients: Patients, actions: np.ndarray, charts: np.ndarray | None = None) -> Patients:
        """The patients one row later: drawn, or with the given next charts.

        Advancing from a last row is allowed, and gives that row's treatment in the next chart.
        """
