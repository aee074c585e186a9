"""A task: what a table's columns mean, and the decision problem that they pose."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from healthgym_env.arguments import check_switches
from healthgym_env.errors import HealthGymError
from healthgym_env.tasks.durations import SECONDS, step_seconds, unit_seconds
from healthgym_env.tasks.effect import Effect
from healthgym_env.tasks.links import LinkedTable
from healthgym_env.tasks.validation import problems
from healthgym_env.tasks.variable import Role, Variable


class RewardChoice(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    parameters: dict[str, float | str] = {}


class Task(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    name: str
    id: str | None = None  # None: each row is a patient
    id_within: tuple[str, ...] = ()  # further columns of the id, such as the centre in which it is unique
    time: str | None = None  # None: one row a patient
    time_aliases: tuple[str, ...] = ()
    time_unit: str = "step"
    step: str = "index"  # or a duration such as "1h", or "visit"
    dated: bool = False  # the source's times are dates, so a time that is a number must count from the stay's start
    time_of_day: bool = False  # cohorts keep the hour at which each stay starts, and tables count time from midnight
    first_time: float | None = None  # at which stays start in written tables; None: filled in on reading, or else 0
    day_first: bool | None = None  # whether 03/04/2024 is in April; None: the table must show it
    time_zone: str | None = None  # of dates that state none, such as "Europe/Berlin"
    align: Literal["first", "nearest", "clock"] | None = None  # where steps begin; None: judged from the table
    max_gap: float | None = None  # between two rows of a stay, in `time_unit`; None: judged from the other stays
    omit_empty_steps: bool = False  # tables have no row for a step in which nothing was recorded
    blanks: tuple[str, ...] = ()  # further spellings of an empty cell
    decimal: Literal[".", ","] | None = None  # settles 1.234 and 1,234 where the table does not
    sheet: str | None = None  # of a workbook; None: the one that has the task's columns
    stay_gap: float | None = None  # in `tables`, a longer silence (in `time_unit`) starts a person's next stay
    gap_range: tuple[float, float] = (0.0, 365.0)  # of the time between visits, in `time_unit`
    horizon: int = 0  # rows in a whole episode; 0: filled in on reading
    max_rows: int | None = None  # where a logged stay may outlast the horizon
    early_end: Literal["outcome", "censored"] = "censored"
    person: str | None = None
    quasi_identifiers: tuple[str, ...] = ()
    observe_blanks: tuple[str, ...] | None = None  # whose derived flags an agent sees; None: all
    count_readings: tuple[str, ...] = ()  # for a reward that asks whether these were ever measured
    rising: tuple[str, ...] = ()  # readings that, when measured together, never fall from one to the next
    reward: RewardChoice | None = None
    tables: tuple[LinkedTable, ...] = ()
    variables: tuple[Variable, ...]
    effects: tuple[Effect, ...] = ()

    def __post_init__(self) -> None:
        if problem := next(problems(self), None):
            raise HealthGymError(f"{problem}.")

    @property
    def longest_stay(self) -> int:
        return self.max_rows or self.horizon

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that say whose row it is, and when."""
        return tuple(name for name in (self.person, self.id, self.time) if name is not None)

    @property
    def id_columns(self) -> tuple[str, ...]:
        return () if self.id is None else (*self.id_within, self.id)

    @property
    def unit_seconds(self) -> float:
        """The length of one `time_unit`. A unit that is no length of time stands for one step, or else a day."""
        return unit_seconds(self.time_unit) or step_seconds(self.step) or SECONDS["day"]

    @property
    def step_size(self) -> float:
        """The length of one step in `time_unit`; 1 where the step is no duration."""
        return (step_seconds(self.step) or self.unit_seconds) / self.unit_seconds

    @property
    def step_hours(self) -> float | None:
        """The length of one step in hours; None where the step is no duration."""
        seconds = step_seconds(self.step)
        return seconds and seconds / SECONDS["hour"]

    @cached_property
    def declared(self) -> tuple[Variable, ...]:
        """The variables that are read from a table."""
        return tuple(variable for variable in self.variables if variable.role != "ignored")

    @cached_property
    def gap(self) -> Variable | None:
        """The time since the previous visit, 0 on the first row."""
        if self.step != "visit":
            return None
        return Variable(f"{self.time} gap", unit=self.time_unit, range=self.gap_range, scale="log", default=0.0)

    @cached_property
    def start_hour(self) -> Variable | None:
        """The whole hour of the day, 0 to 23, at which a stay's first step begins."""
        if not self.time_of_day:
            return None
        return Variable(f"{self.time} start hour", role="static", unit="hour", range=(0.0, 24.0), default=0.0)

    @cached_property
    def derived_flags(self) -> dict[str, Variable]:
        """For each variable that names no flag, one that is 0 where its cell was blank."""
        named = {variable.flag for variable in self.declared}
        return {
            variable.name: Variable(
                f"{variable.name} (measured)",
                type="binary",
                role="co-treatment" if variable.is_treatment else variable.role,
            )
            for variable in self.declared
            if variable.flag is None and variable.total_of is None and variable.name not in named
        }

    @cached_property
    def flag_of(self) -> dict[str, str]:
        """Each variable's flag, named or derived. Flags, totals and the gap have none."""
        named = {variable.name: variable.flag for variable in self.declared if variable.flag}
        return named | {name: flag.name for name, flag in self.derived_flags.items()}

    @cached_property
    def counters(self) -> tuple[Variable, ...]:
        """Running counts of readings. Rewards see them; agents and files do not."""
        return tuple(Variable(f"{name} (readings)", total_of=self.flag_of[name]) for name in self.count_readings)

    @cached_property
    def columns(self) -> tuple[Variable, ...]:
        """The columns of a cohort's values, and of a chart: the declared variables, then those that we derive."""
        timing = [variable for variable in (self.gap, self.start_hour) if variable]
        return (*self.declared, *timing, *self.derived_flags.values(), *self.counters)

    @cached_property
    def index(self) -> dict[str, int]:
        return {variable.name: place for place, variable in enumerate(self.columns)}

    def variable(self, name: str) -> Variable:
        if name not in self.index:
            known = ", ".join(variable.name for variable in self.declared)
            raise HealthGymError(f"Task {self.name!r} has no variable {name!r}. It has: {known}.")
        return self.columns[self.index[name]]

    def places(self, *roles: Role) -> np.ndarray:
        return np.flatnonzero([variable.role in roles for variable in self.columns])

    @cached_property
    def lagged(self) -> np.ndarray:
        """Places of the columns that a chart shows one row late: treatments and running totals."""
        return np.flatnonzero([variable.is_lagged for variable in self.columns])

    @cached_property
    def initial_chart(self) -> np.ndarray:
        """Every column before anything was recorded. (columns,)"""
        return np.array([variable.initial for variable in self.columns])

    def is_terminal(self, lengths: np.ndarray) -> np.ndarray:
        """Whether stays that ended after `lengths` rows are terminated; if not, they are truncated."""
        return (lengths >= self.horizon) | (self.early_end == "outcome")

    @cached_property
    def actions(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.declared if variable.role == "action")

    @cached_property
    def action_shape(self) -> tuple[int, ...]:
        return tuple(len(variable.levels) for variable in self.actions)

    @cached_property
    def action_count(self) -> int:
        """The number of flat action ids; 1 for a task without actions."""
        return math.prod(self.action_shape)

    @cached_property
    def action_values(self) -> np.ndarray:
        """The code or dose that each action id gives each action variable. (actions, action variables)"""
        grids = np.meshgrid(*(variable.levels for variable in self.actions), indexing="ij")
        return np.array(grids).reshape(len(self.actions), self.action_count).T

    def actions_of(self, rows: np.ndarray) -> np.ndarray:
        """The action id of the treatment in each row. (rows, columns) -> (rows,)"""
        ids = np.zeros(len(rows), dtype=np.int64)
        for variable in self.actions:
            ids = ids * len(variable.levels) + variable.level_of(rows[:, self.index[variable.name]])
        return ids

    def encode_action(self, treatment: Mapping[str, float | str]) -> int:
        """The action id for a code, label or dose of every action variable."""
        names = [variable.name for variable in self.actions]
        if set(treatment) != set(names):
            raise HealthGymError(f"An action of task {self.name!r} names exactly {names}, not {list(treatment)}.")
        row = self.initial_chart.copy()
        for variable in self.actions:
            row[self.index[variable.name]] = self.code(variable.name, treatment[variable.name])
        return int(self.actions_of(row[None])[0])

    def decode_action(self, action: int, labels: bool = False) -> dict[str, float | str]:
        """The code or dose of every action variable; with `labels`, the names of its levels."""
        check_switches(labels=labels)
        if not 0 <= action < self.action_count:
            raise HealthGymError(
                f"Action {action} is out of range: task {self.name!r} has 0 to {self.action_count - 1}."
            )
        places = np.unravel_index(action, self.action_shape)
        return {
            variable.name: variable.level_names[place] if labels else float(variable.levels[place])
            for variable, place in zip(self.actions, places, strict=True)
        }

    def code(self, name: str, value: float | str) -> float:
        """The number that a cohort holds for a variable's code, label or value."""
        variable = self.variable(name)
        if isinstance(value, str):
            if value in variable.level_names:
                return float(variable.levels[variable.level_names.index(value)])
        elif math.isfinite(value) if variable.is_numeric else value in variable.levels:
            return float(value)
        expected = "a number" if variable.is_numeric else f"one of {variable.levels.tolist()} or {variable.labels}"
        raise HealthGymError(f"{name!r} cannot be {value!r}: expected {expected}.")
