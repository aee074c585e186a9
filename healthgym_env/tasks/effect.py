"""A treatment effect that a task declares instead of learning."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

if TYPE_CHECKING:
    from healthgym_env.tasks.task import Task


class Effect(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Straight lines, flat beyond their ends, from a cause on one row to a shift in a target.

    An observed target shifts on the next row, in its own unit. A binary outcome shifts in the log-odds of its second
    level, and those shifts add up over the stay.
    """

    cause: str  # an action, or an observed variable that another effect shifts
    target: str
    at: tuple[float, ...]  # rising values of the cause
    shifts: tuple[float, ...]
    carryover: float = 0.0  # the share of an observed target's shift that is left one row later
    resolution: float | None = None  # an observed target moves in multiples of this
    moves_with: tuple[str, ...] = ()  # observed variables that change in proportion to the target

    def shift(self, causes: np.ndarray) -> np.ndarray:
        return np.interp(causes, self.at, self.shifts)

    def problem(self, task: Task) -> str | None:
        """Why the task cannot use this effect, if it cannot."""
        variables = {variable.name: variable for variable in task.declared}
        if unknown := [name for name in (self.cause, self.target, *self.moves_with) if name not in variables]:
            return f"the task has no variable {unknown[0]!r}"
        readings = {v.name for v in task.declared if v.is_reading}
        shifted = readings & {name for effect in task.effects for name in (effect.target, *effect.moves_with)}
        target = variables[self.target]
        if variables[self.cause].role != "action" and self.cause not in shifted:
            return "its cause must be an action, or a variable that another effect shifts"
        if target.role == "outcome" and target.type == "binary":
            if self.carryover or self.resolution or self.moves_with:
                return "`carryover`, `resolution` and `moves_with` do not apply to an outcome"
        elif not readings >= {self.target, *self.moves_with}:
            return "it can shift only observed numbers, or a binary outcome"
        if self.moves_with and target.bounds[0] <= 0:
            return "`moves_with` needs a target whose range lies above 0"
        if len(self.at) < 2 or len(self.at) != len(self.shifts) or not np.isfinite([self.at, self.shifts]).all():
            return "`at` and `shifts` must be equally long lists of two or more numbers"
        if (np.diff(self.at) <= 0).any():
            return "`at` must rise"
        if not 0 <= self.carryover <= 1 or not (self.resolution is None or 0 < self.resolution < np.inf):
            return "`carryover` must lie from 0 to 1, and `resolution` above 0"
        return None
