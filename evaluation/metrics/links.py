"""How well the other variables predict each one. A column that was cut loose from its patients loses its link.

The regressions are fitted to both sides together, blind to which is which, so that the permutation test stays exact.
"""

import numpy as np

from evaluation.columns import Column
from evaluation.encoding import Label, shared
from evaluation.errors import require
from evaluation.metrics.registry import check, loses
from evaluation.permutation import Contrast
from evaluation.samples import Pair

GRID = 12
RIDGE = 1e-3


def _pooled(pair: Pair, ahead: int = 0) -> np.ndarray:
    """Some rows of every stay of both sides, less the mean at that point of a stay. (stays, grid, width)"""
    parts = []
    for side in pair.sides:
        ends = side.encoded.cohort.ends[side.stays, None]
        parts.append(side.encoded.vectors(np.minimum(side.encoded.grid(GRID)[side.stays] + ahead, ends)))
    vectors = np.concatenate(parts)
    vectors -= vectors.mean(axis=0, dtype=float).astype(np.float32)  # a shared drift over time is no link
    return vectors


_rows = shared(_pooled)


def _covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.tensordot(first, second, axes=([0, 1], [0, 1])).astype(float) / first[..., 0].size


def _precision(vectors: np.ndarray) -> np.ndarray:
    covariance = _covariance(vectors, vectors)
    return np.linalg.inv(covariance + np.diag(RIDGE * np.diag(covariance) + 1e-6))


def _apply(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.tensordot(inputs, weights.astype(np.float32), axes=1)


def _fitted(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return _apply(inputs, _precision(inputs) @ _covariance(inputs, outputs))


def _links(pair: Pair, fitted: np.ndarray, actual: np.ndarray, entries: np.ndarray, text: str) -> Contrast:
    """Each stay's part in the correlation of fitted and actual values, for the variables that own the entries."""
    places, starts = np.unique(pair.real.encoded.owners[entries], return_index=True)

    def products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.einsum("sgw,sgw->sw", first, second), starts, axis=1)

    scale = np.sqrt(products(fitted, fitted).mean(axis=0) * products(actual, actual).mean(axis=0))
    links = products(fitted, actual) / np.where(scale > 1e-9, scale, np.nan)
    labels = [Label((name,), text.format(name)) for name in (pair.columns[place].name for place in places)]
    return Contrast(labels, links[: len(pair.real)], links[len(pair.real) :])


@check(
    "Links between variables",
    "A variable has lost its link to the others, as if shuffled across patients",
    loses(0.75, of_at_least=0.1),
)
def links(pair: Pair) -> Contrast:
    """The correlation of each variable with its best linear prediction from the others in its row. It is scaled by
    the spread of both cohorts together, so it can pass 1."""
    encoded, vectors, flag_of = pair.real.encoded, _rows(pair), pair.task.flag_of
    varying = encoded.entries(lambda column: not column.degenerate)
    require(len(set(encoded.owners[varying])) > 1, "needs two variables that vary")
    precision, names = _precision(vectors), np.array(list(encoded.places))[encoded.owners]
    weights = np.zeros_like(precision)
    for name in encoded.places:
        # A value and its flag would be shuffled together, so neither may stand in for a link of the other.
        partners = [name, flag_of.get(name, name), *(value for value, flag in flag_of.items() if flag == name)]
        left_out, own = np.isin(names, partners), names == name
        regression = -precision[:, left_out] @ np.linalg.inv(precision[np.ix_(left_out, left_out)])
        weights[np.ix_(~left_out, own)] = regression[np.ix_(~left_out, own[left_out])]
    fitted = _apply(vectors, weights[:, varying])
    return _links(pair, fitted, vectors[..., varying], varying, "{}, link to the other variables")


def is_state(column: Column) -> bool:
    """Whether it is known before the row's treatment is chosen."""
    return not column.variable.is_lagged and column.variable.role != "outcome"


def is_action(column: Column) -> bool:
    return column.variable.role == "action"


def is_vital(column: Column) -> bool:
    """Whether it is a measured number that can respond to treatment."""
    return column.is_numeric and is_state(column) and not column.per_stay and not column.degenerate


@check(
    "Choice of treatment",
    "Actions do not follow from the patient's state, as if shuffled",
    loses(0.75, of_at_least=0.1),
    area="utility",
)
def treatment_choice(pair: Pair) -> Contrast:
    """The correlation of each action with its best linear prediction from the patient's state."""
    pair.needs_actions()
    vectors, entries = _rows(pair), pair.real.encoded.entries
    actions = vectors[..., entries(is_action)]
    fitted = _fitted(vectors[..., entries(is_state)], actions)
    return _links(pair, fitted, actions, entries(is_action), "{}, link to the patient's state")


@check(
    "Response to treatment",
    "Patients do not respond to actions as real ones do",
    loses(0.75, of_at_least=0.05),
    area="utility",
)
def treatment_response(pair: Pair) -> Contrast:
    """The partial correlation of each next measurement with the actions, given the patient's state."""
    pair.needs_actions()
    vectors, entries = _rows(pair), pair.real.encoded.entries
    require(entries(is_vital).any(), "needs a measured number that varies")
    states = vectors[..., entries(is_state)]
    actions, following = vectors[..., entries(is_action)], _pooled(pair, ahead=1)[..., entries(is_vital)]
    actions, following = (values - _fitted(states, values) for values in (actions, following))
    return _links(pair, _fitted(actions, following), following, entries(is_vital), "Next {}, link to the actions")
