"""One variable's scales, learned from the real patients: ranks, tail bounds and level groups."""

from functools import cached_property

import numpy as np

from healthgym_env.disclosure import MIN_PEOPLE, count_people, is_enough, people_by_level, tenth_highest
from healthgym_env.tasks import Variable

KNOTS = 1024
RARE = "rare levels"


def tail_bounds(values: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    """The widest span whose two ends are each reached by MIN_PEOPLE people; (0, 0) if too few have a value.

    Whatever a report shows in clinical units is clipped to this, so that nobody's extreme value can be read from it.
    """
    if count_people(people) < 2 * MIN_PEOPLE:
        return 0.0, 0.0
    return -tenth_highest(-values, people), tenth_highest(values, people)


class Column:
    """Values are float32: a number in its unit, or the place of a level in the order of its codes."""

    def __init__(
        self, variable: Variable, place: int, per_stay: bool, readings: np.ndarray, people: np.ndarray, max_groups: int
    ):
        self.variable, self.place, self.per_stay = variable, place, per_stay
        self.name, self.is_numeric = variable.name, variable.is_numeric
        self.is_nominal = not self.is_numeric and not variable.ordered and len(variable.levels) > 2
        self._readings, self._people, self._max_groups = readings, people, max_groups

    @cached_property
    def unavailable(self) -> str | None:
        """Why the variable's distribution cannot be shown or compared."""
        if not len(self._readings):
            return "never recorded in the real data"
        if count_people(self._people) < 2 * MIN_PEOPLE:
            return f"recorded for fewer than {2 * MIN_PEOPLE} real people"
        return None

    @cached_property
    def degenerate(self) -> str | None:
        """Why the variable has no spread, and so no variance test and no correlation."""
        if self.unavailable is None and self._readings.min() == self._readings.max():
            return "constant in the real data" if self.is_numeric else "has a single level in the real data"
        return self.unavailable

    @cached_property
    def knots(self) -> np.ndarray:
        """Evenly spaced order statistics of the real readings."""
        ordered = np.sort(self._readings) if len(self._readings) else np.zeros(1, dtype=np.float32)
        count = min(KNOTS, len(ordered))
        return ordered[((np.arange(count) + 0.5) * len(ordered) / count).astype(int)]

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        return self.knots[(shares * len(self.knots)).astype(int)]

    def rank(self, values: np.ndarray) -> np.ndarray:
        """The share of real readings below each value, ties counting half."""
        distinct, counts = np.unique(self.knots, return_counts=True)
        below = np.cumsum([0, *counts]) / len(self.knots)
        table = np.interp(np.arange(2 * len(distinct) + 1) / 2, np.arange(len(below)), below).astype(np.float32)
        places = np.searchsorted(distinct, values)
        return table[2 * places + (distinct.take(places, mode="clip") == values)]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        if not self.is_numeric:
            return 0.0, len(self.variable.levels) - 1.0
        return tail_bounds(self._readings, self._people)

    def unit(self, values: np.ndarray) -> np.ndarray:
        """Straight from the bounds to [0, 1], clipped."""
        low, high = self.bounds
        return (values.clip(low, high) - low) / (high - low or 1.0)

    @cached_property
    def is_log(self) -> bool:
        return self.variable.scale == "log" and self.bounds[0] >= 0

    def to_axis(self, values: np.ndarray) -> np.ndarray:
        """A number on the scale that the task declares for it, clipped to the bounds."""
        values = np.clip(values, *self.bounds).astype(float)
        return np.log10(values + (self.bounds[0] == 0)) if self.is_log else values

    @cached_property
    def _holders(self) -> np.ndarray:
        """How many real people have each level."""
        return people_by_level(self._readings.astype(np.intp), self._people, len(self.variable.levels))

    @cached_property
    def _common(self) -> np.ndarray:
        commonest = np.argsort(-self._holders, kind="stable")[: self._max_groups]
        return np.sort(commonest[is_enough(self._holders[commonest])])

    @cached_property
    def group_names(self) -> list[str]:
        """The levels that may be named, then one group for all the others, since a rare label can identify someone."""
        names = np.array(self.variable.level_names, dtype=object)[np.argsort(self.variable.levels)]
        return [*names[self._common], *[RARE] * (len(self._common) < len(names))]

    def group(self, values: np.ndarray) -> np.ndarray:
        """Each level's place in `group_names`."""
        table = np.full(len(self.variable.levels), len(self._common))
        table[self._common] = np.arange(len(self._common))
        return table[values.astype(np.intp)]

    @property
    def width(self) -> int:
        """The entries that it takes in a row's vector."""
        return len(self.group_names) if self.is_nominal else 1
