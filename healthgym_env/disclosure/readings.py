"""A column's values in rising order, with who holds each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from healthgym_env.disclosure.people import MIN_PEOPLE, is_enough

EXTREME_PEOPLE = 2  # at each end: only the ranks of their values are used


def rank_edges(rows: np.ndarray) -> np.ndarray:
    """The log-odds of the share of rows below each distinct value, from the rows on each. (values,) -> (values + 1,)

    On this scale, the quantiles of an exponential tail lie on a straight line.
    """
    below = np.r_[0, np.cumsum(rows)]
    return np.log((below + 1) / (below[-1] - below + 1))


@dataclass(frozen=True)
class Readings:
    """One entry for each value and each person who has it. All arrays are (entries,)."""

    values: np.ndarray
    people: np.ndarray
    ranks: np.ndarray  # the middle of the value's stretch of `rank_edges`
    widths: np.ndarray  # of that stretch
    common: np.ndarray  # whether enough people share the value

    @staticmethod
    def of(distinct: np.ndarray, places: np.ndarray, people: np.ndarray) -> Readings:
        """From each row's place among the `distinct` values, and its person."""
        edges, stride = rank_edges(np.bincount(places)), int(people.max()) + 1
        pairs = np.sort(places.astype(np.int64) * stride + people)
        held, holders = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], stride)
        starts, stops = edges[held], edges[held + 1]
        common = is_enough(np.bincount(held))[held]
        return Readings(distinct[held], holders, (starts + stops) / 2, stops - starts, common)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> Readings:
        return Readings(self.values[part], self.people[part], self.ranks[part], self.widths[part], self.common[part])

    def __neg__(self) -> Readings:
        """The mirror image, so that code for one end serves the other."""
        return replace(self[::-1], values=-self.values[::-1], ranks=-self.ranks[::-1])

    def reach(self, count: int = MIN_PEOPLE) -> int | None:
        """The entry at which `count` people have been met, coming from below; None if there are fewer."""
        window = count
        while len(firsts := np.unique(self.people[:window], return_index=True)[1]) < count:
            if window >= len(self):
                return None
            window *= 4
        return int(np.sort(firsts)[count - 1])

    def winsorised(self) -> Readings:
        """With the values of the extreme people at each end moved in to the next person's."""
        low, high = self.reach(EXTREME_PEOPLE + 1) or 0, -1 - (self[::-1].reach(EXTREME_PEOPLE + 1) or 0)
        values, ranks = (part.clip(part[low], part[high]) for part in (self.values, self.ranks))
        return replace(self, values=values, ranks=ranks)

    def mean(self, numbers: np.ndarray) -> float:
        """Of one number an entry, with each person weighing the same."""
        _, person, entries = np.unique(self.people, return_inverse=True, return_counts=True)
        return float(np.average(numbers, weights=1 / entries[person]))
