"""The finite set of values that a stepwise model reads and writes, each named by a token."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from healthgym_env.tasks import Task

# Token columns come in this order. The history holds the first four; the network sees an action only as its bin.
GROUPS = ("static", "action", "treatment", "observed", "dose", "outcome")
PER_STAY = ("static", "outcome")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    task: Task
    blank_chart: np.ndarray  # (task.columns,) what each column holds before its first record, or always
    sizes: np.ndarray  # (GROUPS,) token columns in each group
    places: np.ndarray  # (token columns,) each one's place in `task.columns`
    firsts: np.ndarray  # (token columns + 1,) each one's first token
    values: np.ndarray  # (tokens,) a column's levels in their own order, or its numbers in rising order

    @cached_property
    def spans(self) -> dict[str, slice]:
        stops = np.cumsum(self.sizes).tolist()
        return {
            group: slice(stop - int(size), stop) for group, size, stop in zip(GROUPS, self.sizes, stops, strict=True)
        }

    @cached_property
    def history(self) -> slice:
        return slice(0, self.spans["observed"].stop)

    @cached_property
    def initial(self) -> np.ndarray:
        """(token columns,)"""
        return self.encode(self.blank_chart[None])[0]

    @cached_property
    def action_tokens(self) -> np.ndarray:
        """(actions, action variables)"""
        levels = np.indices(self.task.action_shape).reshape(len(self.task.actions), self.task.action_count)
        return levels.T + self.firsts[self.spans["action"]]

    @cached_property
    def _midpoints(self) -> list[np.ndarray]:
        return [(values[1:] + values[:-1]) / 2 for values in np.split(self.values, self.firsts[1:-1])]

    def has_levels(self, column: int) -> bool:
        actions = self.spans["action"]
        return actions.start <= column < actions.stop or not self.task.columns[self.places[column]].is_numeric

    def encode(self, charts: np.ndarray) -> np.ndarray:
        """The nearest tokens. (patients, task.columns) -> (patients, token columns)"""
        tokens = np.empty((len(charts), len(self.places)), dtype=np.int64)
        for column, place in enumerate(self.places):
            tokens[:, column] = self.encode_column(column, charts[:, place])
        return tokens

    def encode_column(self, column: int, values: np.ndarray) -> np.ndarray:
        if self.has_levels(column):
            return self.firsts[column] + self.task.columns[self.places[column]].level_of(values)
        return self.firsts[column] + self._midpoints[column].searchsorted(values)
