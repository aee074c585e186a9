"""Who is in the cohort: the share of each level of what never changes, and of each demographic class."""

from itertools import pairwise

import numpy as np

from evaluation.columns import RARE, Column
from evaluation.encoding import Encoded, Features, Label
from evaluation.errors import applies_if
from evaluation.metrics.marginals import bin_shares
from evaluation.metrics.registry import as_shares, check, differs_by, either, loses, of_stays
from evaluation.permutation import Contrast
from evaluation.samples import Pair, Sample
from healthgym_env.disclosure import is_enough, people_by_level

PERCENTILES = np.array([5, 10, 25, 50, 75, 90, 95])
QUARTERS = ("lowest quarter", "second quarter", "third quarter", "highest quarter")
MAX_CLASSES = 40
DISTORTED = either(differs_by(0.1), loses(2 / 3))


@check("Patient groups", "A group of patients is missing, or has the wrong share", DISTORTED, as_shares)
@of_stays
def groups(encoded: Encoded) -> Features:
    """The share of stays at each level, or between two real percentiles, of each variable that is fixed for a stay."""
    columns = [column for column in encoded.columns if column.per_stay]
    applies_if(columns, "the task has no static variable or outcome")
    named = {}
    for column in (column for column in columns if not column.unavailable):
        if column.is_numeric:
            names = [f"between real percentiles {low} and {high}" for low, high in pairwise([0, *PERCENTILES, 100])]
        else:
            names = [f"= {name}" for name in column.group_names]
        for name, share in zip(names, bin_shares(encoded, column, PERCENTILES).T, strict=True):
            named[Label((column.name,), f"Share of stays with {column.name} {name}")] = share
    return Features.of(named)


def quasi_identifiers(encoded: Encoded) -> list[Column]:
    """What an outsider may know: the variables that the task names for it, or else a series' static variables."""
    statics = [v.name for v in encoded.task.declared if v.role == "static" and encoded.task.time]
    return [encoded.column(name) for name in encoded.task.quasi_identifiers or statics]


def _coarse(sample: Sample, column: Column) -> np.ndarray:
    """Each stay's level group or quarter, or -1 for a blank."""
    values, known = sample.first(column)
    found = column.quantiles(np.arange(1, 4) / 4).searchsorted(values) if column.is_numeric else column.group(values)
    return np.where(known, found, -1)


@check("Demographic classes", "A demographic group is missing, or has the wrong share", DISTORTED, as_shares)
def demographics(pair: Pair) -> Contrast:
    """The share of stays with each combination of the quasi-identifiers; numbers go by quarters."""
    columns = quasi_identifiers(pair.real.encoded)
    applies_if(columns, "the task names no quasi-identifiers")
    keys = np.vstack([np.column_stack([_coarse(side, column) for column in columns]) for side in pair.sides])
    classes, members = np.unique(keys, axis=0, return_inverse=True)
    real, other = np.split(members.ravel(), [len(pair.real)])
    holders = people_by_level(real, pair.real.people, len(classes))
    largest = np.argsort(-holders, kind="stable")[:MAX_CLASSES]
    shown = np.sort(largest[is_enough(holders[largest])])

    def name(column: Column, place: int) -> str:
        return f"{column.name} {(*(QUARTERS if column.is_numeric else column.group_names), 'blank')[place]}"

    names = tuple(column.name for column in columns)
    labels = [Label(names, ", ".join(map(name, columns, classes[place]))) for place in shown]
    real, other = (np.column_stack([side[:, None] == shown, ~np.isin(side, shown)]) for side in (real, other))
    if len(shown) == len(classes):
        return Contrast(labels, real[:, :-1].astype(np.float32), other[:, :-1].astype(np.float32))
    return Contrast([*labels, Label(names, RARE)], real.astype(np.float32), other.astype(np.float32))
