"""What a cohort's columns look like to the network: tokens, their classes, and each class's quantiles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from diffusion.stepwise.formulas import Formula, find_formula
from diffusion.stepwise.links import find_links
from diffusion.stepwise.scores import score_of
from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import MIN_PEOPLE
from healthgym_env.disclosure.blurring import blur, is_multiple, nearest, recording_grid
from healthgym_env.errors import notify
from healthgym_env.models.vocabulary import GROUPS, Vocabulary
from healthgym_env.tasks import Variable

_FEWEST_SLOTS, _MOST_SLOTS, _ROWS_PER_SLOT = 2048, 32_768, 4
_MAX_ROUNDINGS = 3
_LINK_ROWS = 50_000
_ROUNDING_EXCESS = 0.05  # share of values, beyond chance, that makes rounding a habit
_RAREST_RANK = 1e-3
_SPIKE_SHARE, _FLOOR_SHARE = 0.2, 0.005
_CARRY_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Column:
    """One token column. A level is a class of its own; numbers are classed by roundness, or by dose bin."""

    variable: Variable
    group: str
    values: np.ndarray  # (tokens,)
    classes: np.ndarray  # (tokens,)
    scores: np.ndarray | None = None  # (tokens,) from each one's rank, where the values have an order
    slots: np.ndarray | None = None  # (classes, slots) the token at each quantile, for numbers
    is_flag: bool = False
    gate: str | None = None  # the flag whose 0 means that nothing is drawn

    @property
    def class_count(self) -> int:
        return len(self.values) if self.slots is None else len(self.slots)


class Codebook:
    """Holds nothing that fewer than `MIN_PEOPLE` people share."""

    def __init__(self, cohort: Cohort, follows: float) -> None:
        self.task = task = cohort.task
        self.blank_chart = task.initial_chart.copy()
        # Equally likely quantiles in each class of numbers. Too few, and the rarest values are all one.
        self.slot_count = int(np.clip(len(cohort.values) // _ROWS_PER_SLOT, _FEWEST_SLOTS, _MOST_SLOTS))
        self._blurred: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        columns = []
        for place, variable in enumerate(task.columns):
            values = cohort.values[:, place]
            if variable in task.derived_flags.values() and values.all():
                self.blank_chart[place] = 1
            elif variable.role == "action":
                columns.append(_levels(variable, "action"))
                if variable.is_numeric:
                    columns.append(self._numbers(cohort, variable, "dose", gate=None))
            elif variable.total_of is None:
                group = "treatment" if variable.role == "co-treatment" else variable.role
                gate = _gate(cohort, variable)
                if variable.is_numeric:
                    columns.append(self._numbers(cohort, variable, group, gate))
                else:
                    columns.append(_levels(variable, group, variable.name in task.flag_of.values(), gate))
        self.columns = sorted(columns, key=lambda column: (GROUPS.index(column.group), not column.is_flag))
        numbers = {group: [c for c in self.columns if c.group == group and c.slots is not None] for group in GROUPS}
        self.links = {group: find_links(self._changes(cohort, own), follows) for group, own in numbers.items() if own}
        self.formulas = {
            own[place]: self._formula(cohort, own[place], [own[other] for other in self.links[group][0].members])
            for group, own in numbers.items()
            if own and group != "dose"
            for links in self.links[group][1:]
            for place in links.members
        }

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(
            self.task,
            sizes=np.array([sum(column.group == group for column in self.columns) for group in GROUPS]),
            places=np.array([self.task.index[column.variable.name] for column in self.columns]),
            firsts=np.cumsum([0, *(len(column.values) for column in self.columns)]),
            values=np.concatenate([column.values for column in self.columns]),
        )

    @cached_property
    def classes(self) -> np.ndarray:
        """(tokens,)"""
        return np.concatenate([column.classes for column in self.columns])

    @cached_property
    def scores(self) -> np.ndarray:
        """(tokens,) 0 where a column's values have no order"""
        return np.concatenate([0 * c.values if c.scores is None else c.scores for c in self.columns])

    def encode(self, cohort: Cohort) -> np.ndarray:
        """Each row's tokens, with rare values blurred as they were for the tables. (rows, token columns) int32"""
        tokens = np.empty((len(cohort.values), len(self.columns)), dtype=np.int32)
        for index, column in enumerate(self.columns):
            values = cohort.column(column.variable.name)
            if column.slots is not None:
                seen, blurred = self._blurred[column.variable.name]
                if len(seen):
                    place = np.searchsorted(seen, values).clip(max=len(seen) - 1)
                    values = np.where(seen[place] == values, blurred[place], values)
            tokens[:, index] = self.vocabulary.encode_column(index, values)
        return tokens

    def _changes(self, cohort: Cohort, columns: list[Column]) -> np.ndarray:
        rows = slice(None, None, 1 + len(cohort.values) // _LINK_ROWS)
        changes = np.zeros((len(cohort.values[rows]), len(columns)))
        for index, column in enumerate(columns):
            now, before = cohort.column(column.variable.name)[rows], _previous(cohort, column.variable)[rows]
            score, earlier = (np.interp(values, column.values, column.scores) for values in (now, before))  # type: ignore[arg-type]
            changes[:, index] = (now != before) * (score - earlier * (before != column.variable.initial))
        return changes

    def _formula(self, cohort: Cohort, column: Column, leaders: list[Column]) -> Formula | None:
        """Its weights are for all the columns of the group."""
        rows = np.flatnonzero(_is_fresh(cohort, column.variable))[:: 1 + len(cohort.values) // _LINK_ROWS]
        group = [other for other in self.columns if other.group == column.group]
        terms = np.column_stack([cohort.column(other.variable.name)[rows] * (other in leaders) for other in group])
        return find_formula(cohort.column(column.variable.name)[rows], terms, cohort.people[cohort.stays[rows]])

    def _numbers(self, cohort: Cohort, variable: Variable, group: str, gate: str | None) -> Column:
        fresh = _is_fresh(cohort, variable) & (gate is None or cohort.measured(variable.name))
        values, people = cohort.column(variable.name)[fresh], cohort.people[cohort.stays[fresh]]
        low, high = variable.bounds
        if len(values) and (outside := np.mean((values < low) | (values > high))) > 0.05:
            notify(f"{outside:.0%} of {variable.name!r} lies outside its range {variable.bounds}; no sample will.")
        if group == "dose":
            blurred, classes, stand_ins = *_dose_classes(variable, values, people), variable.levels
        else:
            blurred, classes = _rounding_classes(variable, values, people)
            stand_ins = np.full(classes.max(initial=0) + 1, variable.initial)
        ranks = (np.arange(self.slot_count) + 0.5) / self.slot_count
        members = [np.sort(blurred[classes == kind]) for kind in range(len(stand_ins))]
        quantiles = np.array(
            [
                part[(ranks * len(part)).astype(int)] if len(part) else np.full(len(ranks), stand_in)
                for part, stand_in in zip(members, stand_ins, strict=True)
            ]
        )
        kept = np.unique(np.append(quantiles, variable.initial))
        slots = np.searchsorted(kept, quantiles)
        token_classes = variable.level_of(kept) if group == "dose" else np.zeros(len(kept), dtype=int)
        for kind, row in enumerate(slots):
            token_classes[row] = kind
            blurred[classes == kind] = nearest(np.unique(quantiles[kind]), blurred[classes == kind])

        seen, first = np.unique(values, return_index=True)
        self._blurred[variable.name] = (seen, np.where(seen == variable.initial, seen, blurred[first]))
        counts = np.bincount(np.searchsorted(kept, blurred), minlength=len(kept)) + 1e-3
        scores = score_of(torch.tensor((np.cumsum(counts) - counts / 2) / counts.sum()), _RAREST_RANK).numpy()
        return Column(variable, group, kept, token_classes, scores, slots, gate=gate)


def _levels(variable: Variable, group: str, is_flag: bool = False, gate: str | None = None) -> Column:
    count = len(variable.levels)
    scores = np.linspace(-1.5, 1.5, count) if variable.ordered or variable.is_numeric else None
    return Column(variable, group, variable.levels, np.arange(count), scores, is_flag=is_flag, gate=gate)


def _previous(cohort: Cohort, variable: Variable) -> np.ndarray:
    previous = np.roll(cohort.column(variable.name), 1)
    previous[cohort.starts] = variable.initial
    return previous


def _is_fresh(cohort: Cohort, variable: Variable) -> np.ndarray:
    """Rows whose value must be drawn, since it is not the one before."""
    return cohort.column(variable.name) != _previous(cohort, variable)


def _gate(cohort: Cohort, variable: Variable) -> str | None:
    """The variable's flag, unless the data changes values in spite of it, as the official HIV files do."""
    flag = cohort.task.flag_of.get(variable.name)
    unmeasured = ~cohort.measured(variable.name)
    if flag is None or not unmeasured.any():
        return None
    expected = _previous(cohort, variable)[unmeasured] if variable.carries else variable.initial
    return flag if np.mean(cohort.column(variable.name)[unmeasured] != expected) <= _CARRY_TOLERANCE else None


def _dose_classes(variable: Variable, values: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each dose blurred within its own bin, and that bin."""
    bins, blurred, grid = variable.level_of(values), values.copy(), recording_grid(values)
    low, high = variable.bounds
    for kind, (start, stop) in enumerate(zip((low, *variable.edges), (*variable.edges, high), strict=True)):
        if (inside := bins == kind).any():
            doses = blur(values[inside], people[inside], (min(start, stop), max(start, stop)), grid)
            blurred[inside] = np.where(variable.level_of(doses) == kind, doses, variable.levels[kind])
    return blurred, bins


def _rounding_classes(variable: Variable, values: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values blurred, and classed by how round they are; a floor of 0 or a very common value is a class apart."""
    if not len(values):
        return values, np.zeros(0, dtype=int)
    distinct, counts = np.unique(values, return_counts=True)
    is_floor = (distinct == 0) & (distinct[0] == 0) & (counts > _FLOOR_SHARE * len(values))
    is_spike = is_floor | (counts == counts.max()) & (counts > _SPIKE_SHARE * len(values))
    spike = np.isin(values, distinct[is_spike][:1]) & (len(distinct) > 10)
    grids = _rounding_grids(values[~spike], people[~spike])

    def roundness(numbers: np.ndarray) -> np.ndarray:
        return sum((is_multiple(numbers, grid) for grid in grids[1:]), np.zeros(len(numbers), dtype=int))

    before = roundness(values)
    blurred = blur(values, people, variable.bounds, grids[0])
    for kind, grid in enumerate(grids[1:], start=1):
        moved = (before == kind) & (blurred != values)
        blurred[moved] = np.round(np.round(blurred[moved] / grid) * grid, 10).clip(*variable.bounds)
    classes = np.where(np.isin(blurred, blurred[spike]), len(grids), roundness(blurred))
    return blurred, np.unique(classes, return_inverse=True)[1]


def _rounding_grids(values: np.ndarray, people: np.ndarray) -> list[float]:
    """The recording grid, then coarser ones that hold more of the values than chance would put there."""
    grids = [recording_grid(values)]
    while len(grids) <= _MAX_ROUNDINGS:
        share = is_multiple(values, grids[-1]).mean()
        coarser = [grids[0] * step for step in (5, 10, 50, 100, 500, 1000, 5000, 10000) if grids[0] * step > grids[-1]]
        excess = {}
        for grid in coarser:
            on_grid = is_multiple(values, grid)
            if len(np.unique(values[on_grid])) >= 5 and len(np.unique(people[on_grid])) >= 3 * MIN_PEOPLE:
                excess[grid] = on_grid.mean() - share * grids[-1] / grid
        if not excess or max(excess.values()) < _ROUNDING_EXCESS:
            break
        grids.append(max(excess, key=excess.__getitem__))
    return grids
