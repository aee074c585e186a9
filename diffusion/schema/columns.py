"""One column as tokens: its finite set of values, their classes, and each class's quantiles."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from diffusion.schema.classes import dose_classes, rounding_classes
from diffusion.schema.flags import find_gate, previous_rows
from healthgym_env.cohort import Cohort
from healthgym_env.errors import notify
from healthgym_env.models.vocabulary import PER_STAY
from healthgym_env.tasks import Variable

_FEWEST_SLOTS, _MOST_SLOTS, _ROWS_PER_SLOT = 512, 16_384, 4
_RAREST_RANK = 1e-3
_MOST_LEVELS = 5  # a number with so few values is drawn as a choice among them


@dataclass(frozen=True, eq=False)
class TokenColumn:
    """A level is a class of its own; numbers are classed by roundness, or by dose bin."""

    variable: Variable
    group: str
    gate: str | None  # the flag whose 0 means that nothing is drawn
    values: np.ndarray  # (tokens,)
    classes: np.ndarray  # (tokens,)
    scores: np.ndarray  # (tokens,) the normal score of each one's rank; 0 where the values have no order
    slots: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # (classes, slots) equally likely tokens
    is_flag: bool = False
    _blurring: tuple[np.ndarray, np.ndarray] | None = None  # real values and their stand-ins; never saved

    @property
    def is_number(self) -> bool:
        return bool(self.slots.size)

    @property
    def class_count(self) -> int:
        return len(self.slots) or len(self.values)

    def blurred(self, values: np.ndarray) -> np.ndarray:
        if self._blurring is None:
            return values
        real, stand_ins = self._blurring
        place = np.searchsorted(real, values).clip(max=len(real) - 1)
        return np.where(real[place] == values, stand_ins[place], values)


def token_columns(cohort: Cohort, variable: Variable, initial: float) -> list[TokenColumn]:
    """One for most variables. A dose has two: its bin is the action, and its amount is drawn within that."""
    if variable == cohort.task.start_hour:  # its values are public, and blurring them would shift each stay's clock
        return [TokenColumn(variable, "static", None, np.arange(24.0), np.arange(24), np.zeros(24))]
    gate = find_gate(cohort, variable, initial)
    if variable.role == "action":
        doses = [_numbers(cohort, variable, "dose", gate, initial)] if variable.is_numeric else []
        return [_levels(variable, "action", gate=None, is_flag=False), *doses]
    group = "treatment" if variable.role == "co-treatment" else variable.role
    if all(other.role == "outcome" for other in cohort.task.columns):  # there is no history for them to follow from
        group = "static"
    if variable.is_numeric:
        return [_numbers(cohort, variable, group, gate, initial)]
    return [_levels(variable, group, gate, is_flag=variable.name in cohort.task.flag_of.values())]


def _levels(variable: Variable, group: str, gate: str | None, is_flag: bool) -> TokenColumn:
    count = len(variable.levels)
    scores = np.linspace(-1.5, 1.5, count) * (count > 2 and (variable.ordered or variable.is_numeric))
    return TokenColumn(variable, group, gate, variable.levels, np.arange(count), scores, is_flag=is_flag)


def _numbers(cohort: Cohort, variable: Variable, group: str, gate: str | None, initial: float) -> TokenColumn:
    """The quantiles are those of the values that must be drawn, since they do not repeat the row before."""
    values, (low, high) = cohort.column(variable.name), variable.bounds
    is_outside = ((values < low) | (values > high))[cohort.measured(variable.name)]
    if (outside := is_outside.sum() / max(len(is_outside), 1)) > 0.05:
        notify(f"{outside:.0%} of {variable.name!r} lies outside its range {variable.bounds}; no sample will.")
    is_new = cohort.steps == 0 if group in PER_STAY else values != previous_rows(values, cohort.starts, initial)
    is_new &= gate is None or cohort.measured(variable.name)
    values, people = values[is_new], cohort.people[cohort.stays[is_new]]
    blurred, classes = (dose_classes if group == "dose" else rounding_classes)(variable, values, people)
    if_empty = variable.levels if group == "dose" else np.full(classes.max(initial=0) + 1, initial)

    slot_count = int(np.clip(len(cohort.values) // _ROWS_PER_SLOT, _FEWEST_SLOTS, _MOST_SLOTS))
    ranks, quantiles = (np.arange(slot_count) + 0.5) / slot_count, np.tile(if_empty[:, None], slot_count)
    for kind in np.unique(classes):
        members = blurred[classes == kind]
        quantiles[kind] = np.sort(members)[(ranks * len(members)).astype(int)]
        blurred[classes == kind] = quantiles[kind][quantiles[kind].searchsorted(members).clip(max=slot_count - 1)]
    kept = np.unique(np.append(quantiles, initial))
    slots = np.searchsorted(kept, quantiles)
    token_classes = variable.level_of(kept) if group == "dose" else np.zeros(len(kept), dtype=int)
    token_classes[slots] = np.arange(len(slots))[:, None]

    counts = np.bincount(np.searchsorted(kept, blurred), minlength=len(kept)) + 1e-3
    scores = ndtri(((np.cumsum(counts) - counts / 2) / counts.sum()).clip(_RAREST_RANK, 1 - _RAREST_RANK))
    real, first = np.unique(np.append(initial, values), return_index=True)
    blurring = real, np.append(initial, blurred)[first]
    if len(kept) <= _MOST_LEVELS and group != "dose":
        token_classes, slots = np.arange(len(kept)), slots[:0]
    return TokenColumn(variable, group, gate, kept, token_classes, scores, slots, _blurring=blurring)
