"""Charts to observations: the one function that environments and datasets share."""

import numpy as np

from healthgym_env.tasks import Task, Variable

LIMIT = 5.0  # a variable's range maps to [-1, 1]; values far outside it are clipped here


class Observer:
    """Lays out a task's observation, and scales it by the task's constants alone."""

    def __init__(self, task: Task) -> None:
        shown = task.derived_flags if task.observe_blanks is None else task.observe_blanks
        hidden = {flag.name for name, flag in task.derived_flags.items() if name not in shown}
        hidden |= {counter.name for counter in task.counters}
        visible = [v for v in task.columns if v.role != "outcome" and v.name not in hidden]
        numbers = [v for v in visible if _is_one_number(v)]
        levels = [(v, place) for v in visible if not _is_one_number(v) for place in range(len(v.levels))]
        self.names = (
            "step",
            *(_name(v) for v in numbers),
            *(f"{_name(v)}={v.level_names[place]}" for v, place in levels),
        )

        self._split = 1 + len(numbers)
        self._places = np.array([0, *(task.index[v.name] for v in numbers), *(task.index[v.name] for v, _ in levels)])
        intervals = np.array([_interval(v, place) for v, place in levels]).reshape(-1, 2)
        self._from, self._below = intervals.T.copy()

        low, high = np.array([(0, task.horizon - 1), *(v.bounds for v in numbers)], dtype=float).T
        self._logs = np.array([False, *(v.scale == "log" for v in numbers)])
        self._floor = np.where(self._logs, low, -np.inf)
        self._shift = np.where(self._logs & (low <= 0), 1 - low, 0)
        low, high = self._log(low), self._log(high)
        self._gain = 2 / np.where(high > low, high - low, 1)
        self._offset = -1 - low * self._gain

    def __call__(self, charts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(patients, columns), (patients,) -> float32 observations and their clinical values, (patients, names)."""
        values = charts.take(self._places, axis=1)
        values[:, 0] = steps
        levels = values[:, self._split :]
        levels[:] = (levels >= self._from) & (levels < self._below)
        numbers = self._log(values[:, : self._split]) * self._gain + self._offset
        observations = values.astype(np.float32)
        observations[:, : self._split] = np.minimum(np.maximum(numbers, -LIMIT), LIMIT)
        return observations, values

    def _log(self, numbers: np.ndarray) -> np.ndarray:
        """A copy, with the logarithm of those that have that scale."""
        numbers = np.maximum(numbers, self._floor) + self._shift
        return np.log(numbers, out=numbers, where=self._logs)


def _is_one_number(variable: Variable) -> bool:
    if variable.is_numeric:
        return variable.role != "action"
    return variable.ordered or variable.type == "binary"


def _name(variable: Variable) -> str:
    return f"previous {variable.name}" if variable.is_lagged else variable.name


def _interval(variable: Variable, place: int) -> tuple[float, float]:
    """The half-open span of values that belong to a level or a dose bin."""
    if variable.is_numeric:
        edges = [-np.inf, *variable.thresholds, np.inf]
        return edges[place], edges[place + 1]
    return variable.levels[place], np.nextafter(variable.levels[place], np.inf)
