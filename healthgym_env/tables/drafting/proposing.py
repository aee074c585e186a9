"""A variable for each column of a table: its type, role, levels or range, and what it would be as an action."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from healthgym_env.disclosure import MIN_PEOPLE, are_enough, common_values
from healthgym_env.tables.drafting.naming import suggests
from healthgym_env.tables.drafting.screening import FREE_TEXT, IDENTIFIER
from healthgym_env.tables.reading.binning import Steps
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.completing import find_levels, with_bins, with_level, with_other, with_range
from healthgym_env.tables.reading.spelling import fold
from healthgym_env.tasks import Variable

_MAX_CODES = 10  # more whole numbers than this are a measurement
_MAX_LABELS = 200
_USUAL_LABEL_LENGTH = 60  # characters; longer ones are sentences
_NO_TREATMENT = ("0", "no", "n", "none", "false", "off", "nil", "untreated")
_DRESSED_NUMBER = r"^\(?-?\d+([.,]\d+|%| \D|/\d).{0,12}$"
_TOO_RARE = f"recorded for fewer than {MIN_PEOPLE} people"


@dataclass(frozen=True)
class Proposal:
    variable: Variable
    note: str = ""  # why, in words that hold no cell of the table
    as_action: Variable | None = None
    values: np.ndarray | None = None  # (steps,)


def ignored(name: str, reason: str) -> Proposal:
    return Proposal(Variable(name, role="ignored"), reason)


def propose(column: Column, steps: Steps) -> Proposal:
    proposal = _propose_numbers(column, steps) if _holds_numbers(column) else _propose_labels(column, steps)
    variable, cells = proposal.variable, proposal.values
    if cells is None:
        return proposal
    values = steps.by_step(cells, variable.usual_aggregate)
    variable = _with_role(variable, cells, values, steps)
    if variable.role != "observed":
        values = np.repeat(steps.by_stay(cells, "first"), steps.lengths)
    variable = with_range(variable, values, steps.person_of_step)
    if variable.is_numeric:
        (low, high), middle = variable.bounds, variable.initial
        variable = replace(variable, scale="log") if low >= 0 and high - middle > 8 * (middle - low) else variable
    as_action = None if variable.role == "outcome" else _as_action(variable, values, steps)
    if variable.role == "static" and not variable.is_numeric and np.isnan(values).any():
        variable = with_level(variable, "")
    return Proposal(variable, proposal.note, as_action, values)


def _holds_numbers(column: Column) -> bool:
    """A few stray words among many different numbers are mistakes; beside a few numbers, they are levels ("3a")."""
    numbers, unread, limits = column.parsed
    if not unread.any() and not limits:
        return True
    count = len(np.unique(numbers[~np.isnan(numbers)]))
    if not unread.any():
        return count > 2 * len(limits)
    words = len(np.unique(column.distinct[1][unread]))
    return count > _MAX_CODES and (words <= _MAX_CODES or unread.sum() < 0.05 * np.isfinite(numbers).sum())


def _propose_numbers(column: Column, steps: Steps) -> Proposal:
    cells = column.numbers()
    known = ~np.isnan(cells)
    numbers, people = cells[known], steps.person_of_row[known]
    if not are_enough(people):
        return ignored(column.name, _TOO_RARE)
    variable, distinct = Variable(column.name), np.unique(numbers)
    are_codes = len(distinct) <= _MAX_CODES and not (distinct % 1).any() and not column.parsed[2]
    if set(distinct[:3]) <= {0, 1}:
        variable = replace(variable, type="binary")
    elif are_codes and len(common_values(numbers, people)) == len(distinct):
        variable = replace(
            variable, type="binary" if len(distinct) == 2 else "categorical", codes=tuple(distinct.tolist())
        )
    return Proposal(variable, values=cells)


def _propose_labels(column: Column, steps: Steps) -> Proposal:
    levels = find_levels(column, steps.person_of_row)
    if levels.coverage < 0.5 or len(levels.common) > _MAX_LABELS:
        if column.mostly(_DRESSED_NUMBER):
            return ignored(column.name, "numbers mixed with text, such as units; remove the text to use them")
        return ignored(column.name, f"{IDENTIFIER} or {FREE_TEXT}: too few people share each value")
    if np.median([len(label) for label in levels.common]) > _USUAL_LABEL_LENGTH:
        return ignored(column.name, FREE_TEXT)
    variable = Variable(column.name, type="binary" if len(levels.common) == 2 else "categorical", labels=levels.common)
    note = ""
    if levels.rare:
        variable = with_other(variable)
        note = f"levels that fewer than {MIN_PEOPLE} people have are merged"
    return Proposal(variable, note, values=column.codes(variable))


def _with_role(variable: Variable, cells: np.ndarray, values: np.ndarray, steps: Steps) -> Variable:
    """Static or an outcome, if it is fixed in each stay. Given on some rows only, it stays observed."""
    fixed = steps.by_stay(cells, "first")[steps.stay_of_row]
    if (np.abs(cells - fixed) > 0).any():
        return variable
    is_outcome = suggests(variable.name, "outcome")
    on_every_row = (np.isnan(cells) == np.isnan(fixed)).mean() > 0.99
    on_one_row = np.isnan(np.delete(values, steps.starts + is_outcome * (steps.lengths - 1))).all()
    if not (on_every_row or on_one_row):
        return variable
    return replace(variable, role="outcome" if is_outcome else "static", once=not on_every_row)


def _as_action(variable: Variable, values: np.ndarray, steps: Steps) -> Variable | None:
    action = with_bins(_with_no_treatment(replace(variable, role="action"), values), values, steps.person_of_step)
    if variable.once:  # given at the start, it holds for the whole stay
        action = replace(action, blank="previous")
    return action if len(action.levels) > 1 else None


def _with_no_treatment(action: Variable, values: np.ndarray) -> Variable:
    """Let a blank mean that nothing was given, where the column could be read so."""
    has_blanks = np.isnan(values).any()
    if action.is_numeric:
        if (has_blanks or (values == 0).any()) and not (values < 0).any():
            return replace(action, blank="default", default=0.0, range=(0.0, action.bounds[1]))
    elif none := [place for place, name in enumerate(action.level_names) if fold(name) in _NO_TREATMENT]:
        return replace(action, blank="default", default=float(action.levels[none[0]]))
    elif has_blanks and action.codes:
        codes, labels = (0.0, *action.codes), ("", *action.level_names)
        return replace(action, type="categorical", codes=codes, labels=labels, blank="default", default=0.0)
    elif has_blanks:
        action = with_level(action, "")
        return replace(action, blank="default", default=float(action.levels[-1]))
    return replace(action, blank="previous")


def with_flags(proposals: dict[str, Proposal], steps: Steps) -> dict[str, Proposal]:
    """Tie each column without blanks to a column such as `lactate_m`, if it changes only where that is 1."""
    whole = {
        name: proposal.values
        for name, proposal in proposals.items()
        if proposal.variable.role == "observed" and proposal.values is not None and not np.isnan(proposal.values).any()
    }
    flags = [name for name in whole if suggests(name, "flag") and proposals[name].variable == Variable(name, "binary")]
    flags = sorted((name for name in flags if not whole[name].all()), key=lambda name: whole[name].sum())
    tied = dict(proposals)
    for name in whole.keys() - set(flags) if flags else ():
        changes = np.diff(whole[name], prepend=0) != 0
        changes[steps.starts] = False
        flag = next((flag for flag in flags if whole[flag][changes].all()), None)
        if flag and changes.sum() >= 5 * MIN_PEOPLE:
            old = proposals[name]
            as_action = old.as_action and replace(old.as_action, flag=flag, blank="previous")
            tied[name] = Proposal(replace(old.variable, flag=flag), old.note, as_action, old.values)
    return tied
