"""Filling in a variable's levels, range and dose bins from a table, by the ten-people rule."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from msgspec.structs import replace

from healthgym_env.disclosure import are_enough, common_values, is_enough, people_by_level, summaries
from healthgym_env.disclosure.blurring import recording_grid
from healthgym_env.disclosure.ranges import safe_range
from healthgym_env.limits import MAX_LEVELS
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.spelling import fold, is_text, matches, spell_number, tidy
from healthgym_env.tasks import Variable

OTHER = "other"
_NEAR_ZERO = 3
_ANSWERS = "0/1 no/yes n/y false/true f/t f/m female/male negative/positive neg/pos absent/present alive/dead non/oui"
_OPPOSITES = {pair for both in f"{_ANSWERS} nein/ja".split() for pair in permutations(both.split("/"))}


@dataclass(frozen=True)
class Levels:
    """The text levels of a column, where spellings that differ only in letter case or spacing count as one."""

    common: tuple[str, ...]  # those that enough people have, each in its most frequent spelling
    rare: int  # how many others there are
    coverage: float  # the share of filled cells that hold a common one


def find_levels(column: Column, people: np.ndarray) -> Levels:
    """`people` gives each row's person."""
    texts, places = column.distinct[0].to_pylist(), column.distinct[1]
    rows = np.bincount(places, minlength=len(texts) + 1)
    if len(texts) > max(len(places) / 2, MAX_LEVELS):  # most cells stand alone, so spare the work on each
        return Levels((), len(texts), 0.0)
    level_of = np.full(len(texts) + 1, -1)
    spellings: dict[str, tuple[int, str]] = {}
    for place in sorted(range(len(texts)), key=lambda place: (-rows[place], texts[place])):
        if not column.is_blank(texts[place]):
            level_of[place] = spellings.setdefault(fold(texts[place]), (len(spellings), tidy(texts[place])))[0]
    levels = level_of[places]
    if not (filled := levels >= 0).any():
        return Levels((), 0, 0.0)
    is_common = is_enough(people_by_level(levels[filled], people[filled], len(spellings)))
    if is_common.sum() == 1:  # "no" implies "yes", so that word is nobody's own
        usual = list(spellings)[is_common.argmax()]
        is_common |= [are_opposites(usual, other) for other in spellings]
    common = tuple(spellings[folded][1] for folded in sorted(spellings) if is_common[spellings[folded][0]])
    return Levels(common, len(spellings) - len(common), float(is_common[levels[filled]].mean()))


def are_opposites(one: str, other: str) -> bool:
    """As "No" and "Yes" are, or "0_no" and "1_yes"."""
    ours, theirs = (re.split(r"[\W_]+|(?<=\d)(?=[a-z])", fold(text)) for text in (one, other))
    return len(ours) == len(theirs) and _OPPOSITES.issuperset(zip(ours, theirs, strict=True))


def common_codes(column: Column, people: np.ndarray) -> tuple[float, ...]:
    """The numbers that enough people have; both answers of a yes or no, if enough have either."""
    numbers = column.parsed.values
    common = common_values(numbers[known := np.isfinite(numbers)], people[known]).tolist()
    if len(common) == 1:
        names = {code: column.value_labels.get(spell_number(code), spell_number(code)) for code in set(numbers[known])}
        common += [float(code) for code, name in names.items() if are_opposites(names[common[0]], name)]
    return tuple(sorted(common))


def with_level(variable: Variable, label: str) -> Variable:
    """One more level, last. Beside declared codes, its own is a negative one that is free."""
    codes = (*variable.codes, min(0.0, *variable.codes) - 1) if variable.codes else ()
    if not variable.labels and variable.type == "binary" and not codes:
        codes = (0.0, 1.0, -1.0)
    return replace(variable, type="categorical", codes=codes, labels=(*variable.level_names, label))


def with_other(variable: Variable) -> Variable:
    """With a level that takes in all undeclared ones."""
    label = next((label for label in variable.labels if fold(label) == OTHER), None)
    return replace(variable if label else with_level(variable, OTHER), other=label or OTHER)


def is_padded(column: Column) -> bool:
    """Whether some cells are such as 007 or 038.9, which only a code is."""
    return is_text(column.cells) and bool(matches(column.trimmed, r"^0\d").any())


def with_value_labels(variable: Variable, column: Column) -> Variable:
    """With the labels that the file gives its codes, if they tell them apart."""
    codes = [spell_number(code) for code in variable.levels]
    labels = [tidy(column.value_labels.get(code, "")) or code for code in codes]
    is_confusing = any(label in codes and label != code for label, code in zip(labels, codes, strict=True))
    if labels == codes or is_confusing or len(set(map(fold, labels))) < len(labels):
        return variable
    return replace(variable, codes=tuple(variable.levels.tolist()), labels=tuple(labels))


def with_levels(variable: Variable, column: Column, people: np.ndarray) -> Variable:
    """A variable that lists no levels, with the column's common ones. `people` gives each row's person."""
    if variable.is_numeric or variable.codes or variable.labels or variable.dtype == "boolean":
        return variable
    if variable.type == "binary" and set(column.distinct[0][:3].to_pylist()) <= {"0", "1"}:
        return variable
    _, unread, limits = column.parsed
    if unread.any() or limits or column.unit or is_padded(column):
        found = replace(variable, labels=find_levels(column, people).common)
    else:
        found = with_value_labels(replace(variable, codes=common_codes(column, people)), column)
    if variable.type == "categorical":
        return with_other(found)  # always, since a holdout may have a level that this table lacks
    return found if len(found.levels) == 2 and found.codes != (0, 1) else variable


def with_range(variable: Variable, values: np.ndarray, people: np.ndarray) -> Variable:
    """A numeric variable that has no range, with one, and with a typical value for before its first reading."""
    if not variable.is_numeric or variable.range is not None:
        return variable
    known = ~np.isnan(values)
    values, people = values[known], people[known]
    if not are_enough(people):
        return variable
    low, high = _with_zero(*safe_range(values, people), values, people)
    if variable.default is not None or variable.is_lagged:
        none = 0.0 if variable.blank == "default" and variable.default is None else low
        return replace(variable, range=(min(low, none), max(high, none)))
    return replace(variable, range=(low, high), default=summaries.safe_quantile(values, people, 0.5, high - low))


def _with_zero(low: float, high: float, values: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    """A yes or no has both answers, and a count that thins out just above 0 reaches it, whoever shows that."""
    if low == high and low in (0, 1):
        return 0.0, 1.0
    is_near = 0 < low <= min(_NEAR_ZERO, high / 10) and not are_enough(people[values == low])
    return 0.0 if is_near and recording_grid(values) == 1 else low, high


def with_rising_ranges(declared: Sequence[Variable], completed: Sequence[Variable]) -> list[Variable]:
    """The `completed` variables, with the ranges that were not `declared` moved so that neither end ever falls."""
    if not completed:
        return []
    lows, highs = np.array([variable.bounds for variable in completed]).T
    floors, ceilings = np.array([variable.range or (-np.inf, np.inf) for variable in declared]).T
    lows = np.maximum(np.minimum.accumulate(lows[::-1])[::-1], np.maximum.accumulate(floors))
    highs = np.minimum(np.maximum.accumulate(highs), np.minimum.accumulate(ceilings[::-1])[::-1])
    return [
        replace(own, range=ends) for own, ends in zip(completed, map(tuple, np.c_[lows, highs].tolist()), strict=True)
    ]


def with_bins(variable: Variable, values: np.ndarray, people: np.ndarray) -> Variable:
    """A numeric action that has no dose bins, with some, if enough people were treated."""
    if not variable.is_numeric or variable.role != "action" or variable.doses:
        return variable
    known = ~np.isnan(values)
    blank_is_none = variable.blank == "default" and not variable.default
    has_none = not (values < 0).any() and (blank_is_none or (values == 0).any())
    edges, doses = summaries.safe_bins(values[known], people[known], bool(has_none))
    return replace(variable, edges=edges, doses=doses)
