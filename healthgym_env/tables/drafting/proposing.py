"""A variable for each column of a table: its type, role, levels or range, and what it would be as an action."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from healthgym_env.disclosure import MIN_PEOPLE, are_enough, common_values
from healthgym_env.limits import MAX_LEVELS
from healthgym_env.tables.drafting.naming import suggests
from healthgym_env.tables.drafting.screening import COMMON_CODES, FREE_TEXT, IDENTIFIER, is_code
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.completing import (
    common_codes,
    find_levels,
    is_padded,
    with_bins,
    with_level,
    with_other,
    with_range,
    with_value_labels,
)
from healthgym_env.tables.reading.levels import read_codes
from healthgym_env.tables.reading.numbers import PLAIN, missing_codes
from healthgym_env.tables.reading.spelling import fold, is_text, matches, spell_number
from healthgym_env.tables.reading.steps import Steps
from healthgym_env.tasks import Variable

_MAX_CODES = 10  # more whole numbers than this are a measurement
_MAX_ARMS = 4  # so few numbers with a unit, such as 5 mg and 10 mg, are labels
_USUAL_LABEL_LENGTH = 60  # characters; longer ones are sentences
_NO_TREATMENT = ("0", "no", "n", "none", "false", "off", "nil", "untreated")
_DRESSED_NUMBER = r"^\(?-?\d+([.,]\d+|%| \D|/\d).{0,12}$"
_TOO_RARE = f"recorded for fewer than {MIN_PEOPLE} people"
_TOO_VARIED = f"{IDENTIFIER} or {FREE_TEXT}: too few people share each value"


@dataclass(frozen=True)
class Proposal:
    variable: Variable
    note: str = ""  # why, in words that hold no cell of the table
    as_action: Variable | None = None
    values: np.ndarray | None = None  # (steps,)


def ignored(name: str, reason: str) -> Proposal:
    return Proposal(Variable(name, role="ignored"), reason)


def propose(column: Column, steps: Steps, hint: Proposal | None = None) -> Proposal:
    """`hint` is what linked tables say of the column."""
    known = hint.variable if hint else Variable(column.name, "categorical")
    if known.is_numeric:
        proposal = _propose_numbers(column, steps, known)
    elif column.value_labels and _is_labelled(column):
        proposal = _propose_codes(column, steps)
    elif _holds_numbers(column) and not _holds_codes(column, steps):
        proposal = _propose_numbers(column, steps)
    else:
        proposal = _propose_labels(column, steps)
    variable, cells = replace(proposal.variable, origin=known.origin), proposal.values
    if cells is None:
        return Proposal(variable, proposal.note)
    values = steps.by_step(cells, variable.usual_aggregate)
    if not variable.is_treatment:
        variable = _with_role(variable, cells, values, steps, is_fixed=known.role == "static")
    if variable.role in ("static", "outcome"):
        values = np.repeat(steps.by_stay(cells, "first"), steps.lengths)
    variable = with_range(_with_dtype(variable, column, values, steps), values, steps.person_of_step)
    if variable.is_numeric:
        (low, high), middle = variable.bounds, variable.initial
        is_skewed = low >= 0 and high - middle > 8 * (middle - low) and not variable.is_treatment
        variable = replace(variable, scale="log") if is_skewed else variable
        variable = variable if variable.carries else replace(variable, range=(min(low, 0.0), high))
    as_action = None if variable.role == "outcome" else _as_action(variable, values, steps)
    if variable.role == "static" and not variable.is_numeric and np.isnan(values).any():
        variable = with_level(variable, "")
    return Proposal(variable, "; ".join(filter(None, [hint.note if hint else "", proposal.note])), as_action, values)


def is_measurement(column: Column) -> bool:
    """Whether a column's values can be averaged."""
    numbers = column.parsed.values
    distinct = np.unique(numbers[~np.isnan(numbers)])
    is_scale = len(distinct) > _MAX_CODES or (distinct % 1).any()
    return bool(is_scale and _holds_numbers(column) and not is_code(column) and not _is_labelled(column))


def _is_labelled(column: Column) -> bool:
    """Whether the file names each of the column's numbers, but for a stray one."""
    if is_text(column.cells) or not column.value_labels:
        return False
    is_named = column.spread([text in column.value_labels for text in column.distinct[0].to_pylist()], blank=False)
    return bool(is_named.sum() >= 0.99 * (len(is_named) - column.cells.null_count))


def _holds_numbers(column: Column) -> bool:
    """A few stray words among many different numbers are mistakes; beside a few numbers, they are levels ("3a")."""
    numbers, unread, limits = column.parsed
    if (not unread.any() and not limits and not column.unit) or column.unclear.sum() > unread.sum() / 2:
        return True
    count = len(np.unique(numbers[~np.isnan(numbers)]))
    if not unread.any():
        return count > 2 * len(limits) and (count > _MAX_ARMS or column.unit in ("", "%"))
    words = len(np.unique(column.distinct[1][unread]))
    return count > _MAX_CODES and (words <= _MAX_CODES or unread.sum() < 0.05 * np.isfinite(numbers).sum())


def _holds_codes(column: Column, steps: Steps) -> bool:
    """Whether numbers must be kept as text. A few plain codes need not, and a padded measurement must not."""
    if not is_code(column):
        return False
    numbers, unread, _ = column.parsed
    known = ~np.isnan(numbers)
    has_points = bool(matches(column.trimmed, r"\.").any())
    if has_points and not suggests(column.name, "code") and not unread.any() and not column.is_category:
        return not (np.abs(numbers - steps.by_stay(numbers, "first")[steps.stay_of_row]) > 0).any()
    is_plain = not (has_points or unread.any() or is_padded(column))
    common = common_values(numbers[known], steps.person_of_row[known])
    return not (is_plain and np.isin(numbers[known], common).all())


def _propose_numbers(column: Column, steps: Steps, known: Variable | None = None) -> Proposal:
    """A `known` variable stays numeric."""
    variable = known or Variable(column.name, unit=column.unit)
    cells = column.numbers()
    if codes := () if variable.is_treatment else (*variable.blanks, *_missing_codes(column, cells)):
        variable, cells = replace(variable, blanks=codes), np.where(np.isin(cells, codes), np.nan, cells)
    note = f"read as blank: {', '.join(map(spell_number, codes))}" * bool(codes)
    numbers, people = cells[filled := ~np.isnan(cells)], steps.person_of_row[filled]
    if not are_enough(people):
        return ignored(column.name, _TOO_RARE)
    if known or column.unit:
        return Proposal(variable, note, values=cells)
    distinct = np.unique(numbers)
    most = MAX_LEVELS - 2 if is_code(column) else _MAX_CODES
    are_codes = len(distinct) <= most and not (distinct % 1).any() and not column.parsed.limits
    if set(distinct[:3]) <= {0, 1}:
        variable = with_value_labels(replace(variable, type="binary"), column)
    elif are_codes and len(common_values(numbers, people)) == len(distinct):
        kind: Literal["binary", "categorical"] = "binary" if len(distinct) == 2 else "categorical"
        variable = with_value_labels(replace(variable, type=kind, codes=tuple(distinct.tolist())), column)
    return Proposal(variable, note, values=cells)


def _missing_codes(column: Column, cells: np.ndarray) -> tuple[float, ...]:
    """Those that the file labels as such without declaring them, and those that lie apart."""
    labels = {} if is_text(column.cells) else column.value_labels
    named = [float(code) for code, label in labels.items() if suggests(label, "missing") and re.match(PLAIN, code)]
    return (*named, *missing_codes(cells[~np.isin(cells, named)] if named else cells))


def _propose_codes(column: Column, steps: Steps) -> Proposal:
    """For numbers that the file gives labels."""
    cells, codes = column.numbers(), common_codes(column, steps.person_of_row)
    if not codes or len(codes) > MAX_LEVELS - 2:
        return ignored(column.name, _TOO_VARIED)
    variable = Variable(column.name, type="binary" if len(codes) == 2 else "categorical", codes=codes)
    return _with_rare(
        with_value_labels(variable, column), column, has_rare=not np.isin(cells[~np.isnan(cells)], codes).all()
    )


def _propose_labels(column: Column, steps: Steps) -> Proposal:
    levels = find_levels(column, steps.person_of_row)
    if levels.coverage < (COMMON_CODES if is_code(column) else 0.5) or len(levels.common) > MAX_LEVELS - 2:
        if column.mostly(_DRESSED_NUMBER) and not is_code(column):
            return ignored(column.name, "numbers mixed with text, such as 120/80 or several units; give each a column")
        return ignored(column.name, _TOO_VARIED if levels.rare or levels.common else _TOO_RARE)
    if np.median([len(label) for label in levels.common]) > _USUAL_LABEL_LENGTH:
        return ignored(column.name, FREE_TEXT)
    variable = Variable(column.name, type="binary" if len(levels.common) == 2 else "categorical", labels=levels.common)
    return _with_rare(variable, column, has_rare=bool(levels.rare))


def _with_rare(variable: Variable, column: Column, has_rare: bool) -> Proposal:
    variable = with_other(variable) if has_rare else variable
    note = f"levels that fewer than {MIN_PEOPLE} people have are merged" * has_rare
    return Proposal(variable, note, values=read_codes(column, variable))


def _with_dtype(variable: Variable, column: Column, values: np.ndarray, steps: Steps) -> Variable:
    """So that samples come back in the column's type. A mean of whole numbers need not be whole."""
    if column.is_category and not variable.is_numeric:
        return replace(variable, dtype="category")
    if pa.types.is_boolean(column.cells.type):
        return replace(variable, dtype="boolean")
    is_float = pa.types.is_floating(column.cells.type) and not steps.table.is_binned
    is_text_level = variable.labels and not variable.codes
    is_whole = not np.nansum(values % 1) and np.nanmax(np.abs(values), initial=0) < 2**53
    is_dose = variable.is_treatment  # an amount that is spread over its steps
    return replace(variable, dtype="integer") if is_whole and not (is_float or is_text_level or is_dose) else variable


def _with_role(variable: Variable, cells: np.ndarray, values: np.ndarray, steps: Steps, is_fixed: bool) -> Variable:
    """Static or an outcome, if it is fixed in each stay. Given on some rows only, it stays observed."""
    fixed = steps.by_stay(cells, "first")[steps.stay_of_row]
    if (np.abs(cells - fixed) > 0).any():
        return variable
    is_outcome = suggests(variable.name, "outcome")
    on_every_row = is_fixed or (np.isnan(cells) == np.isnan(fixed)).mean() > 0.99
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
