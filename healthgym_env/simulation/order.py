"""Readings that have a fixed order, as diastolic, mean and systolic pressure do."""

import numpy as np

from healthgym_env.tasks import Task


class Order:
    def __init__(self, task: Task) -> None:
        self._places = np.array([task.index[name] for name in task.rising], dtype=int)
        self._flags = np.array([task.index[task.flag_of[name]] for name in task.rising], dtype=int)

    def sort(self, charts: np.ndarray) -> None:
        """Put them in order, in place, where all were measured. (patients, columns)"""
        if len(self._places):
            values = charts.take(self._places, axis=1)
            measured = charts.take(self._flags, axis=1).all(axis=1, keepdims=True)
            charts[:, self._places] = np.where(measured, np.sort(values, axis=1), values)
