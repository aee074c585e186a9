"""One column of a task."""

from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from healthgym_env.tasks.links import Origin

Role = Literal["static", "observed", "action", "co-treatment", "outcome", "ignored"]
Aggregate = Literal["mean", "min", "max", "sum", "first", "last"]


class Variable(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    """A column's meaning. Cohorts hold numbers in its unit, and levels as their codes."""

    name: str
    type: Literal["numeric", "binary", "categorical"] = "numeric"
    role: Role = "observed"
    unit: str = ""
    range: tuple[float, float] | None = None
    scale: Literal["linear", "log"] = "linear"
    codes: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()
    ordered: bool = False  # observed as one number instead of one entry a level
    other: str | None = None  # the label that takes in undeclared levels
    aliases: tuple[tuple[str, str], ...] = ()  # (another spelling, its label)
    default: float | None = None  # the value before the first reading or treatment
    flag: str | None = None  # the binary variable that says when this one was recorded
    blank: Literal["default", "previous"] | None = None  # what an unrecorded treatment means
    aggregate: Aggregate | None = None  # how several rows in one step combine
    edges: tuple[float, ...] = ()  # a numeric action's bins: the lower edge of each but the first
    doses: tuple[float, ...] = ()  # what each bin delivers
    total_of: str | None = None  # a running total of that variable
    if_absent: float | None = None  # the value on every row of a table that lacks the column
    once: bool = False  # tables give a static on a stay's first row only, or an outcome on its last
    optional: bool = False  # a table may lack the column, and its cohort's task then lacks the variable
    classes: int | None = None  # some files hold this number as one of that many classes instead
    blanks: tuple[float, ...] = ()  # codes for a missing value, such as -999
    dtype: Literal["integer", "boolean", "category"] | None = None  # in written tables; None: floats, codes or text
    origin: Origin | None = None  # in a task with `tables`

    @property
    def is_numeric(self) -> bool:
        return self.type == "numeric"

    @property
    def is_treatment(self) -> bool:
        return self.role in ("action", "co-treatment")

    @property
    def is_lagged(self) -> bool:
        """Whether an agent sees the previous row's value instead of the current one."""
        return self.is_treatment or self.total_of is not None

    @property
    def is_reading(self) -> bool:
        """Whether it is a number that is measured on the patient, row by row."""
        return self.role == "observed" and self.is_numeric and self.total_of is None

    @property
    def carries(self) -> bool:
        """Whether an unrecorded cell repeats the previous row; if not, it holds `initial`."""
        return self.blank != "default"

    @property
    def usual_aggregate(self) -> Aggregate:
        if self.role == "static":
            return "first"
        return "mean" if self.is_numeric and self.role != "outcome" and self.total_of is None else "last"

    @cached_property
    def levels(self) -> np.ndarray:
        """The code of each level, or the dose of each bin. (levels,)"""
        if self.is_numeric:
            return np.array(self.doses, dtype=float)
        count = len(self.labels) or 2 * (self.type == "binary")
        return np.array(self.codes or range(count), dtype=float)

    @cached_property
    def level_names(self) -> tuple[str, ...]:
        return self.labels or tuple(f"{code:.12g}" for code in self.levels)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        if self.range is not None:
            return self.range
        return (float(self.levels.min()), float(self.levels.max())) if len(self.levels) else (0.0, 1.0)

    @cached_property
    def initial(self) -> float:
        if self.default is not None:
            return self.default
        if len(self.levels):
            return float(self.levels[0])
        low, high = self.bounds
        if self.is_lagged:
            return min(max(0.0, low), high)
        return float(np.sqrt(low * high)) if self.scale == "log" and low > 0 else (low + high) / 2

    @cached_property
    def thresholds(self) -> np.ndarray:
        """The edges, lowered by a hair, since a dose that was stored in float32 can lie just below its own."""
        edges = np.array(self.edges)
        return edges - 1e-6 * np.abs(edges)

    def level_of(self, values: np.ndarray) -> np.ndarray:
        """The place in `levels` of each code, or the bin of each dose."""
        if self.is_numeric:
            return np.searchsorted(self.thresholds, values, side="right")
        order = np.argsort(self.levels)
        return order[np.searchsorted(self.levels[order], values).clip(max=len(order) - 1)]
