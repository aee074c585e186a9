"""From a column's cells to the codes of a variable's levels."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np

from healthgym_env.errors import notify
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.numbers import parse_number
from healthgym_env.tables.reading.spelling import BLANKS, NUMBER_BLANKS, fold, is_text, tidy
from healthgym_env.tasks import Variable

_TRUTH = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}


def read_codes(column: Column, variable: Variable) -> np.ndarray:
    """Each row's code, from a code or a label, or NaN for a blank. (rows,)"""
    named = dict(zip(variable.labels, variable.levels.tolist(), strict=False))
    named |= {alias: named[label] for alias, label in variable.aliases}
    exact = {tidy(label): code for label, code in named.items() if label}
    loose = _unambiguous(exact, fold)
    by_number = {} if is_text(column.cells) else _unambiguous(exact, _number)  # a number cannot be spelled "007"
    # Without declared codes, a number is no code: 1 need not mean the second label.
    levels = variable.levels if variable.codes or not variable.labels else np.empty(0)
    truth = _TRUTH if set(levels) == {0, 1} or variable.dtype == "boolean" else {}

    def code_of(place: int, text: str) -> float:
        for spelling in (column.value_labels.get(text, text), text):
            if (code := exact.get(tidy(spelling), loose.get(fold(spelling)))) is not None:
                return code
        number = truth.get(fold(text), _number(text))
        if column.is_blank(text, NUMBER_BLANKS if len(levels) else BLANKS) or number in variable.blanks:
            return np.nan
        if (np.abs(levels - number) <= 1e-6 * np.abs(levels)).any():  # 0.3 may have been through float32
            return levels[np.abs(levels - number).argmin()]
        if number in by_number or variable.other is not None:
            return by_number.get(number, np.inf)
        known = ", ".join([*(f"{code:.12g}" for code in levels[:30]), *map(repr, variable.labels[:30])])
        problem = f"not one of the task's levels ({known}). Correct it, or add it to the task."
        raise column.error((column.distinct[1] == place).argmax(), problem)

    codes = column.spread([code_of(place, text) for place, text in enumerate(column.distinct[0].to_pylist())])
    if variable.other is not None and (unknown := np.isinf(codes)).any():
        notify(f"{column.table}: {unknown.sum():,} cells of column {column.name!r} are read as {variable.other!r}.")
        codes[unknown] = named[variable.other]
    return codes


def _number(text: str) -> float:
    return parse_number(fold(text).replace(",", "."), ".")


def _unambiguous(codes: Mapping[str, float], key: Callable[[str], Hashable]) -> dict[Hashable, float]:
    """By each label's key, leaving out the keys that several levels share."""
    keyed = [(key(label), code) for label, code in codes.items()]
    found = {own: code for own, code in keyed if own == own}  # NaN is no key
    clashes = {own for own, code in keyed if found.get(own, code) != code}
    return {own: code for own, code in found.items() if own not in clashes}
