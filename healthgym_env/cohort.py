"""A cohort: a task and its patients' rows. Every reader makes one, and everything else consumes one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from healthgym_env.arguments import check_switches, checked_seed
from healthgym_env.errors import HealthGymError
from healthgym_env.tasks import Task

if TYPE_CHECKING:
    import pandas as pd
    from d3rlpy.dataset import ReplayBuffer

    from healthgym_env.files import PathLike
    from healthgym_env.rewards import RewardLike


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Stays laid end to end, each in time order.

    `values` has no gaps: an unmeasured cell holds the value carried forward, and its flag holds 0.
    Static variables and outcomes repeat on every row of a stay.
    """

    task: Task
    values: np.ndarray  # (rows, task.columns) float64, in clinical units and codes
    lengths: np.ndarray  # (stays,) rows in each stay
    ids: np.ndarray  # (stays,)
    source: str  # where it came from, in words
    persons: np.ndarray | None = None  # (stays,) where one person can have several
    action_probs: np.ndarray | None = None  # (rows, actions) of the policy that made a log

    def __post_init__(self) -> None:
        if self.values.shape != (self.lengths.sum(), len(self.task.columns)) or len(self.ids) != len(self.lengths):
            raise HealthGymError(f"{self.source}: values, lengths and ids do not fit each other and the task.")
        if not len(self) or self.lengths.min() < 1:
            raise HealthGymError(f"{self.source}: a cohort needs at least one stay, and a stay at least one row.")
        if not np.isfinite(self.values).all():
            row, place = np.argwhere(~np.isfinite(self.values))[0]
            name, patient = self.task.columns[place].name, self.ids[self.stays[row]]
            raise HealthGymError(f"{self.source}: column {name!r} of patient {patient} is not a finite number.")

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        single = int((self.lengths == 1).sum()) if self.task.time else 0
        note = f" ({single:,} of one row, which give no transition)" if single else ""
        return f"<Cohort {self.task.name!r}: {len(self):,} stays{note}, {len(self.values):,} rows, {self.source}>"

    @cached_property
    def starts(self) -> np.ndarray:
        """Each stay's first row. (stays,)"""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def ends(self) -> np.ndarray:
        """Each stay's last row. (stays,)"""
        return np.cumsum(self.lengths) - 1

    @cached_property
    def stays(self) -> np.ndarray:
        """Each row's stay. (rows,)"""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def steps(self) -> np.ndarray:
        """Each row's place in its stay. (rows,)"""
        return np.arange(len(self.values)) - self.starts[self.stays]

    @cached_property
    def people(self) -> np.ndarray:
        """Each stay's person, numbered from 0. (stays,)"""
        return np.arange(len(self)) if self.persons is None else np.unique(self.persons, return_inverse=True)[1]

    @cached_property
    def actions(self) -> np.ndarray:
        """Each row's action id. (rows,)"""
        return self.task.actions_of(self.values)

    def column(self, name: str) -> np.ndarray:
        """(rows,)"""
        return self.values[:, self.task.index[self.task.variable(name).name]]

    def measured(self, name: str) -> np.ndarray:
        """Where a variable was recorded rather than filled in. (rows,) bool"""
        flag = self.task.flag_of.get(name)
        return np.ones(len(self.values), dtype=bool) if flag is None else self.column(flag) == 1

    def charts(self) -> np.ndarray:
        """What was known before each row's treatment was chosen. (rows, columns)

        Treatments and running totals are the previous row's, and outcomes show on a stay's last row only.
        """
        lagged, outcomes, initial = self.task.lagged, self.task.places("outcome"), self.task.initial_chart
        charts = self.values.copy()
        charts[1:, lagged] = self.values[:-1, lagged]
        charts[np.ix_(self.starts, lagged)] = initial[lagged]
        charts[:, outcomes] = initial[outcomes]
        charts[np.ix_(self.ends, outcomes)] = self.values[np.ix_(self.ends, outcomes)]
        return charts

    def rows_of(self, stays: np.ndarray) -> np.ndarray:
        """The rows of the given stays, in their order."""
        lengths = self.lengths[stays]
        return np.arange(lengths.sum()) + np.repeat(self.starts[stays] - (np.cumsum(lengths) - lengths), lengths)

    def take(self, stays: np.ndarray) -> Cohort:
        """The stays at the given places, or where a mask is true."""
        rows = self.rows_of(stays)
        return replace(
            self,
            values=self.values[rows],
            lengths=self.lengths[stays],
            ids=self.ids[stays],
            persons=None if self.persons is None else self.persons[stays],
            action_probs=None if self.action_probs is None else self.action_probs[rows],
        )

    def cut(self, rows: int) -> Cohort:
        """Every stay's first `rows` rows."""
        if self.lengths.max() <= rows:
            return self
        kept = self.steps < rows
        probs = None if self.action_probs is None else self.action_probs[kept]
        return replace(self, values=self.values[kept], lengths=self.lengths.clip(max=rows), action_probs=probs)

    @staticmethod
    def concat(parts: Sequence[Cohort]) -> Cohort:
        """Join cohorts of one task whose ids differ."""

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(part, field) for part in parts])

        optional = [name for name in ("persons", "action_probs") if all(getattr(p, name) is not None for p in parts)]
        source = " and ".join(dict.fromkeys(part.source for part in parts))
        extras = {name: joined(name) for name in optional}
        return Cohort(parts[0].task, joined("values"), joined("lengths"), joined("ids"), source, **extras)

    def split(self, holdout: float = 0.2, seed: int = 0) -> tuple[Cohort, Cohort]:
        """(train, holdout), with the share `holdout` of the people, and all their stays, in the second."""
        count = int(self.people.max()) + 1
        held = round(holdout * count)
        if not 0 < held < count:
            raise HealthGymError(f"{self.source}: holding out {holdout} of {count} people leaves one side empty.")
        is_held = np.random.default_rng(checked_seed(seed)).permutation(count)[self.people] < held
        return self.take(~is_held), self.take(is_held)

    def to_frame(self, labels: bool = False) -> pd.DataFrame:
        """One long table in the source's columns, codes and blanks; with `labels`, levels by name."""
        from healthgym_env.tables.writing import to_frame

        check_switches(labels=labels)
        return to_frame(self, labels=labels)

    def save(self, path: PathLike, labels: bool = False) -> None:
        """Write `to_frame` as CSV or Parquet, by the file's ending."""
        from healthgym_env.tables.writing import write_cohorts

        check_switches(labels=labels)
        write_cohorts([self], path, labels=labels)

    def to_d3rlpy(self, reward: RewardLike = None, history: int = 1) -> ReplayBuffer:
        """A d3rlpy dataset with the environments' observations, rewards and ends."""
        from healthgym_env.offline.d3rlpy_export import to_d3rlpy

        return to_d3rlpy(self, reward=reward, history=history)
