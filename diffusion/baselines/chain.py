"""Synthesis one cell after another, which the trees and the Bayesian network share.

A row is drawn column by column, each from a partition of its context: the step, the row's earlier columns, and
every column of the last few rows. All of these are classes, so no threshold is a patient's value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from diffusion.baselines.base import Baseline
from diffusion.baselines.classes import Classes
from diffusion.baselines.columns import Schema, drawn_rows
from diffusion.baselines.partition import Partition, Proposal
from diffusion.baselines.stored import read_settings
from diffusion.budget import Budget
from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import are_enough
from healthgym_env.models import ModelFile

MAX_CONTEXT_CELLS = 2**27  # a larger cohort is trained on in part
NO_ROW = -1  # the class of every column before a stay's first row

Lags = Annotated[int, Meta(ge=1, le=8)]
ClassCount = Annotated[int, Meta(ge=2, le=256)]


class ChainSettings(Struct, frozen=True):
    lags: Lags = 2  # earlier rows that a cell depends on
    classes: ClassCount = 20  # of a numeric variable, at most


@dataclass(frozen=True)
class Lesson:
    """What one column's partition is proposed from."""

    context: np.ndarray  # (rows, features) int16
    targets: np.ndarray  # (rows,) classes
    rows: np.ndarray  # those that count, in random order
    visible: np.ndarray  # the features that are known when this column is drawn
    ordered: np.ndarray  # (features,) whether neighbouring classes are alike
    target_ordered: bool
    seconds: float  # its share of the budget

    def some(self, count: float) -> tuple[np.ndarray, np.ndarray]:
        """The visible features and the targets of at most so many rows."""
        rows = np.sort(self.rows[: int(min(count, len(self.rows)))])
        return self.context[np.ix_(rows, self.visible)], self.targets[rows]


def fit_chain(
    cohort: Cohort,
    budget: Budget,
    rng: np.random.Generator,
    kind: str,
    settings: ChainSettings,
    propose: Callable[[Lesson], Proposal],
) -> "ChainModel":
    """An update fits one column, and all are fitted. With 0 updates the columns are independent."""
    schema = Schema.of(cohort)
    columns, lags = schema.columns, min(settings.lags, schema.longest - 1)
    stays = MAX_CONTEXT_CELLS * len(cohort) // (len(cohort.values) * len(columns) * (lags + 1))
    if stays < len(cohort):
        cohort = cohort.take(rng.permutation(len(cohort))[: max(stays, 100)])
    classes = [Classes(column, settings.classes) for column in columns]
    context = _context(cohort, classes, lags)
    within, people = cohort.steps < schema.longest, cohort.people[cohort.stays]
    ordered = np.array([True, *(own.ordered for own in classes * (lags + 1))])
    changing = np.flatnonzero([False] * (1 + len(columns)) + [not column.per_stay for column in columns] * lags)

    def partition(place: int, wanted: np.ndarray, targets: np.ndarray, count: int, per_stay: bool) -> Partition:
        rows = np.flatnonzero(wanted & within)
        if not are_enough(people[rows]):
            return Partition.uniform(count)
        visible = np.arange(1, place + 1) if per_stay else np.r_[np.arange(place + 1), changing]
        seconds = budget.seconds_left / (len(columns) + 1 - place)
        is_ordered = place < len(columns) and classes[place].ordered
        lesson = Lesson(context, targets, rng.permutation(rows), visible, ordered, is_ordered, seconds)
        learn = budget.updates != 0 and len(visible) > 0 and np.ptp(targets[rows]) > 0
        budget.reached += int(learn)
        return Partition.of(propose(lesson) if learn else None, context, targets, people, rows, count)

    arrays = schema.arrays()
    with budget.bar() as bar:
        for place, own in enumerate(classes):
            drawn = drawn_rows(cohort, own.column.variable)
            fitted = partition(place, drawn, context[:, 1 + place], own.count, own.column.per_stay)
            arrays |= own.hide_rare(fitted).arrays(str(place))
            bar.update(1 / len(classes) - 1e-9)
        may_end = (cohort.steps >= schema.shortest - 1) & (cohort.steps < schema.longest - 1)
        ends = (cohort.steps == cohort.lengths[cohort.stays] - 1).astype(np.int16)
        arrays |= partition(len(columns), may_end, ends, 2, per_stay=False).arrays("end")
    return ChainModel(ModelFile(cohort.task, kind, msgspec.to_builtins(settings), arrays))


def _context(cohort: Cohort, classes: list[Classes], lags: int) -> np.ndarray:
    """The step, then the classes of the row, the one before it, and so on. (rows, 1 + columns * (lags + 1)) int16"""
    rows = [np.column_stack([own.of(cohort.values[:, own.column.place]).astype(np.int16) for own in classes])]
    for _ in range(lags):
        rows.append(np.roll(rows[-1], 1, axis=0))
        rows[-1][cohort.starts] = NO_ROW
    return np.column_stack([cohort.steps.astype(np.int16), *rows])


class ChainModel(Baseline):
    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        settings, columns = read_settings(ChainSettings, file.settings, file.name), self.schema.columns
        self.classes = [Classes(column, settings.classes) for column in columns]
        self.features = 1 + len(columns) * (1 + min(settings.lags, self.schema.longest - 1))
        self.partitions = [Partition.read(file, str(n), self.features, own.count) for n, own in enumerate(self.classes)]
        self.end = Partition.read(file, "end", self.features, 2)
        places = {column.variable.name: 1 + place for place, column in enumerate(columns)}
        self.flags = [places.get(self.task.flag_of.get(column.variable.name, "")) for column in columns]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        width, longest = len(self.classes), self.schema.longest
        table, lengths = np.zeros((count, longest, width), dtype=np.int16), np.zeros(count, dtype=np.int64)
        context, staying = np.full((count, self.features), NO_ROW, dtype=np.int16), np.arange(count)
        for step in range(longest):
            context[:, 0] = step
            context[:, 1 + width :] = context[:, 1:-width]
            self._draw_row(context, step, rng)
            table[staying, step] = context[:, 1 : 1 + width]
            lengths[staying] += 1
            if self.schema.shortest <= step + 1 < longest:
                stay = self.end.draw(context, rng) == 0
                context, staying = context[stay], staying[stay]

        rows, values = table[np.arange(longest) < lengths[:, None]], []
        for place, own in enumerate(self.classes):
            if own.column.per_stay:
                values.append(np.repeat(own.draw_values(table[:, 0, place], rng), lengths))
            else:
                values.append(own.draw_values(rows[:, place], rng))
        return np.column_stack(values), lengths

    def _draw_row(self, context: np.ndarray, step: int, rng: np.random.Generator) -> None:
        """Overwrite the previous row's classes, which stand where nothing is measured."""
        for place, (own, partition, flag) in enumerate(zip(self.classes, self.partitions, self.flags, strict=True), 1):
            if step and own.column.per_stay:
                continue
            if step == 0 or not own.column.variable.carries:
                context[:, place] = own.initial
            if step or own.column.variable is not self.task.gap:
                rows = slice(None) if flag is None else context[:, flag] == self.classes[flag - 1].measured
                context[rows, place] = partition.draw(context[rows], rng)
