"""A cohort laid out for comparison: one float32 array a variable, on the real cohort's scales."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from evaluation.columns import Column
from healthgym_env.cohort import Cohort
from healthgym_env.tasks import Variable

MAX_GROUPS, ALL_GROUPS = 30, 600  # levels kept apart, of one variable and of all, which bounds a row's width
BLOCK = 2048  # rows that fit the processor's cache while they are transposed


class _HasCache(Protocol):
    cache: dict[Any, Any]


Owner = TypeVar("Owner", bound=_HasCache)
Result = TypeVar("Result")


def shared(function: Callable[[Owner], Result]) -> Callable[[Owner], Result]:
    """Keep the result on the argument, so that every metric that needs it pays once."""

    @wraps(function)
    def cached(owner: Owner) -> Result:
        if function not in owner.cache:
            owner.cache[function] = function(owner)
        return owner.cache[function]

    return cached


class Label(NamedTuple):
    variables: tuple[str, ...]
    text: str


Named = dict[Label, np.ndarray]


class Features(NamedTuple):
    labels: list[Label]
    values: np.ndarray  # (stays or rows, labels) float32; NaN where a feature is undefined

    @staticmethod
    def of(named: Named) -> Features:
        return Features(list(named), np.array(list(named.values()), dtype=np.float32).T)


def compared_variables(cohorts: Sequence[Cohort]) -> list[Variable]:
    """The task's variables, and a flag for each one that is blank somewhere in one of the cohorts."""
    task = cohorts[0].task
    smallest = np.min([cohort.values.min(axis=0) for cohort in cohorts], axis=0)
    flags = [flag for flag in task.derived_flags.values() if smallest[task.index[flag.name]] == 0]
    return [*task.declared, *([task.gap] if task.gap else []), *flags]


class Encoded:
    """float32 makes a file that was stored in single precision tie with one that was not."""

    def __init__(self, cohort: Cohort, variables: Sequence[Variable], real: Encoded | None = None) -> None:
        self.cohort, self.task, self.variables, self._real = cohort, cohort.task, variables, real
        self.cache: dict[Any, Any] = {}
        self.places = {variable.name: place for place, variable in enumerate(variables)}
        sources, largest = [self.task.index[name] for name in self.places], np.finfo(np.float32).max ** 0.4
        self.values = np.empty((len(variables), len(cohort.values)), dtype=np.float32)
        with np.errstate(over="ignore"):
            for start in range(0, len(cohort.values), BLOCK):
                self.values[:, start : start + BLOCK] = cohort.values[start : start + BLOCK].T[sources]
        for variable, values in zip(variables, self.values, strict=True):
            if variable.is_numeric:
                values.clip(-largest, largest, out=values)  # so that squares stay finite
            elif not np.array_equal(variable.levels, np.arange(len(variable.levels))):
                codes = np.sort(variable.levels)
                values[:] = np.searchsorted((codes[1:] + codes[:-1]) / 2, cohort.column(variable.name))

    def like(self, cohort: Cohort) -> Encoded:
        """Another cohort, on the same scales."""
        return Encoded(cohort, self.variables, self._real or self)

    @cached_property
    def columns(self) -> list[Column]:
        if self._real is not None:
            return self._real.columns
        people = self.cohort.people.astype(np.int32).repeat(self.cohort.lengths)
        categorical = sum(variable.type == "categorical" for variable in self.variables)
        groups, columns = int(np.clip(ALL_GROUPS // max(categorical, 1), 3, MAX_GROUPS)), []
        for place, (variable, values, counted) in enumerate(
            zip(self.variables, self.values, self.counted, strict=True)
        ):
            cells = slice(None) if counted.all() else counted
            columns.append(Column(variable, place, self._is_per_stay(variable), values[cells], people[cells], groups))
        return columns

    def column(self, name: str) -> Column:
        return self.columns[self.places[name]]

    def _is_per_stay(self, variable: Variable) -> bool:
        return self.task.time is None or variable.role in ("static", "outcome")

    @cached_property
    def counted(self) -> np.ndarray:
        """The cells that are readings: not filled in, and once a stay for what cannot change. (variables, rows)"""
        counted = np.ones(self.values.shape, dtype=bool)
        for variable, cells in zip(self.variables, counted, strict=True):
            if self._is_per_stay(variable):
                cells[:] = False
                cells[self.cohort.starts] = True
            flag = self.task.flag_of.get(variable.name, "")
            if flag in self.places and not variable.is_treatment:  # a blank treatment has a meaning of its own
                cells &= self.values[self.places[flag]] == 1
        return counted

    @cached_property
    def ranks(self) -> np.ndarray:
        """(variables, rows) in [0, 1]"""
        return np.array([column.rank(values) for column, values in zip(self.columns, self.values, strict=True)])

    @cached_property
    def owners(self) -> np.ndarray:
        """The variable that each entry of a row's vector belongs to. (width,)"""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    def entries(self, wanted: Callable[[Column], object]) -> np.ndarray:
        """Which entries of a row's vector belong to the wanted variables. (width,) bool"""
        return np.array([bool(wanted(column)) for column in self.columns])[self.owners]

    def vectors(self, rows: np.ndarray, linear: bool = False) -> np.ndarray:
        """Rows as points in the unit cube: numbers by rank, or `linear`, and unordered levels one-hot. (..., width)"""
        parts = []
        for column, values in zip(self.columns, self.values, strict=True):
            if column.is_nominal:
                groups = column.group(values[rows])
                parts += [groups == group for group in range(column.width)]
            elif linear or not column.is_numeric:
                parts.append(column.unit(values[rows]))
            else:  # a metric that needs a few rows does not pay for ranking them all
                parts.append(self.ranks[column.place][rows] if "ranks" in vars(self) else column.rank(values[rows]))
        return np.ascontiguousarray(np.moveaxis(np.array(parts, dtype=np.float32), 0, -1))

    def grid(self, count: int, share: float = 1.0) -> np.ndarray:
        """Evenly spaced rows in the first `share` of each stay; a short stay repeats some. (stays, count)"""
        positions = (np.arange(count if self.task.time else 1) + 0.5) / count * share
        return self.cohort.starts[:, None] + (self.cohort.lengths[:, None] * positions).astype(np.intp)

    def total(self, cells: np.ndarray) -> np.ndarray:
        """Each stay's sum. (rows,) -> (stays,)"""
        return np.add.reduceat(cells, self.cohort.starts, dtype=float)

    def mean(self, cells: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
        """Each stay's mean over the chosen rows, or NaN if it has none. (rows,) -> (stays,)"""
        if where is None:
            return self.total(cells) / self.cohort.lengths
        return ratio(self.total(cells * where), self.total(where))

    def changes(self, cells: np.ndarray) -> np.ndarray:
        """The difference from the previous row, 0 on a stay's first. (rows,)"""
        changes = np.diff(cells, prepend=cells[:1])
        changes[self.cohort.starts] = 0
        return changes


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where the bottom is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)
