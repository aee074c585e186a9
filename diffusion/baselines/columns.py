"""The columns that a baseline draws, and the values that each can take. None of them is a rare person's own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from diffusion.baselines.stored import damaged, read_array
from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import is_enough, people_by_level
from healthgym_env.disclosure.blurring import blur, recording_grid
from healthgym_env.models import ModelFile
from healthgym_env.tasks import Task, Variable

SLOTS = 4096  # equally likely quantiles of a numeric column


@dataclass(frozen=True, eq=False)
class Column:
    variable: Variable
    place: int  # in `task.columns`
    values: np.ndarray  # the levels, or the numbers in rising order
    shares: np.ndarray  # of the readings
    rare: np.ndarray  # the levels that too few people have; they share their total evenly

    @property
    def per_stay(self) -> bool:
        return _per_stay(self.variable)


@dataclass(frozen=True, eq=False)
class Schema:
    columns: list[Column]  # what is fixed in a stay first, and flags before their variables
    lengths: np.ndarray  # of stays, in rising order
    length_shares: np.ndarray

    @property
    def shortest(self) -> int:
        return int(self.lengths[0])

    @property
    def longest(self) -> int:
        return int(self.lengths[-1])

    @staticmethod
    def of(cohort: Cohort) -> Schema:
        task, columns = cohort.task, []
        for variable in _in_order(task):
            if variable in task.derived_flags.values() and cohort.column(variable.name).all():
                continue
            rows = drawn_rows(cohort, variable)
            readings, people = cohort.column(variable.name)[rows], cohort.people[cohort.stays[rows]]
            if not variable.is_numeric:
                table = _levels(variable, readings, people)
            elif len(readings):
                table = _numbers(blur(readings, people, variable.bounds, recording_grid(readings)))
            else:
                table = _numbers(np.array([variable.initial]))
            columns.append(Column(variable, task.index[variable.name], *table))
        lengths, shares, _ = _numbers(blur(cohort.lengths.astype(float), cohort.people, (1, task.longest_stay), 1))
        return Schema(columns, lengths.astype(np.int64), shares)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {f"{part}.{c.place}": getattr(c, part) for c in self.columns for part in ("values", "shares", "rare")}
        return parts | {"values.length": self.lengths.astype(np.float64), "shares.length": self.length_shares}

    @staticmethod
    def read(file: ModelFile) -> Schema:
        task, columns = file.task, []
        for variable in _in_order(task):
            place = task.index[variable.name]
            if variable in task.derived_flags.values() and f"values.{place}" not in file.arrays:
                continue
            values, shares = _read_table(file, str(place), None if variable.is_numeric else variable.levels)
            columns.append(
                Column(variable, place, values, shares, read_array(file, f"rare.{place}", bool, len(values)))
            )
        lengths, shares = _read_table(file, "length")
        if lengths[0] < 1 or lengths[-1] > task.longest_stay or (lengths % 1).any():
            raise damaged(file, "values.length")
        return Schema(columns, lengths.astype(np.int64), shares)


def drawn_rows(cohort: Cohort, variable: Variable) -> np.ndarray:
    """Where a variable has a value of its own, and not one that is repeated or filled in. (rows,) bool"""
    if _per_stay(variable):
        return cohort.measured(variable.name) & (cohort.steps == 0)
    return cohort.steps > 0 if variable is cohort.task.gap else cohort.measured(variable.name)


def _per_stay(variable: Variable) -> bool:
    return variable.role in ("static", "outcome")


def _in_order(task: Task) -> list[Variable]:
    """In a flat table the outcome comes last, so that it is drawn from all the rest."""
    flags = set(task.flag_of.values())

    def rank(variable: Variable) -> tuple[bool, bool, bool]:
        late = not _per_stay(variable) if task.time else variable.role == "outcome"
        return late, variable.name not in flags, variable.is_treatment or variable.role == "outcome"

    return sorted((variable for variable in task.columns if variable.total_of is None), key=rank)


def _numbers(blurred: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    quantiles = np.sort(blurred)[((np.arange(SLOTS) + 0.5) / SLOTS * len(blurred)).astype(int)]
    values, counts = np.unique(quantiles, return_counts=True)
    return values, counts / SLOTS, np.zeros(len(values), dtype=bool)


def _levels(variable: Variable, readings: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, levels = len(variable.levels), variable.level_of(readings)
    rare = ~is_enough(people_by_level(levels, people, count))
    counts = np.bincount(levels, minlength=count) if len(levels) else np.ones(count)
    pooled = np.where(rare, counts[rare].sum() / max(rare.sum(), 1), counts)
    return variable.levels, pooled / pooled.sum(), rare


def _read_table(file: ModelFile, name: str, levels: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    values = read_array(file, f"values.{name}", np.float64, None)
    shares = read_array(file, f"shares.{name}", np.float64, len(values))
    rising = 0 < len(values) <= SLOTS and (values[1:] > values[:-1]).all()
    if not (rising if levels is None else np.array_equal(values, levels)):
        raise damaged(file, f"values.{name}")
    if shares.min() < 0 or shares.max() > 1 or abs(shares.sum() - 1) > 1e-9:
        raise damaged(file, f"shares.{name}")
    return values, shares
