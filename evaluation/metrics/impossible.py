"""Values that the task rules out. Real files hold some too, so the real share is the yardstick."""

from collections.abc import Iterator

import numpy as np

from evaluation.encoding import Encoded, Features, Label, shared
from evaluation.errors import applies_if
from evaluation.metrics.registry import Parts, as_shares, check, metric, of_stays, rises_by
from evaluation.permutation import Contrast
from evaluation.samples import Pair


def _breaches(encoded: Encoded) -> Iterator[tuple[str, str, np.ndarray]]:
    """The variable, the rule, and the rows that break it."""
    for column, values, counted in zip(encoded.columns, encoded.values, encoded.counted, strict=True):
        variable = column.variable
        if column.is_numeric and variable.range:
            low, high = np.array(variable.range, dtype=np.float32)
            yield column.name, "outside its range", ((values < low) | (values > high)) & (counted | column.per_stay)
        if column.per_stay:
            continue
        flag = encoded.places.get(encoded.task.flag_of.get(column.name, ""))
        if flag is not None and variable.carries:
            changed = encoded.changes(values) != 0
            if variable.aggregate == "sum":  # an amount that nobody recorded may be written as none
                changed &= values != 0
            yield column.name, "that change it unrecorded", changed & (encoded.values[flag] == 0)
        if variable.total_of and encoded.task.variable(variable.total_of).bounds[0] >= 0:
            yield column.name, "where this running total falls", encoded.changes(values) < 0


@shared
@of_stays
def _shares(encoded: Encoded) -> Features:
    named = {
        Label((name,), f"{name}, share of rows {rule}"): encoded.mean(rows) for name, rule, rows in _breaches(encoded)
    }
    applies_if(named, "the task rules out no value")
    return Features.of(named)


@check("Impossible values", "It holds values that cannot occur", rises_by(0.02), as_shares, figure=False)
def impossible_values(pair: Pair) -> Contrast:
    """Numbers outside the task's range, values that change while marked as unrecorded, and running totals that fall."""
    found = _shares(pair)
    return Contrast(found.labels, found.first, found.second, one_sided=True)


@metric("Impossible values: share of rows", bounds=(0, 1), combine=max, everyone=True)
def impossible(pair: Pair) -> Parts:
    """The share of synthetic rows that break a rule of the task, for the rule that is broken most."""
    found, lengths = _shares(pair), pair.other.encoded.cohort.lengths[pair.other.stays]
    shares = np.average(found.second, axis=0, weights=lengths)
    return {found.labels[place].variables[0]: float(shares[place]) for place in np.argsort(shares)}  # the largest stays
