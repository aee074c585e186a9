"""A Bayesian network, whose parents are found by K2: a greedy search among the columns that are drawn earlier."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from scipy.special import gammaln

from diffusion.baselines.chain import ChainModel, ChainSettings, Lesson, fit_chain
from diffusion.baselines.partition import MAX_SHARES, Proposal
from diffusion.baselines.stored import read_settings
from diffusion.budget import Budget
from healthgym_env.cohort import Cohort

restore = ChainModel

PRIOR = 0.5  # Jeffreys' pseudo-count
SCORED_CLASSES = 8  # of a numeric child, while its parents are sought
COARSE_CLASSES = 4  # an ordered parent is tried at this resolution too
_CELLS_A_SECOND, _FEWEST_ROWS = 10**7, 2000

# A feature, and the thresholds between the states in which a child sees it.
Parent = tuple[int, np.ndarray]


class Settings(ChainSettings, frozen=True, forbid_unknown_fields=True):
    parents: Annotated[int, Meta(ge=1, le=8)] = 4  # of one node, at most


def fit(cohort: Cohort, budget: Budget, seed: int, **given: Any) -> ChainModel:
    settings, rng = read_settings(Settings, given, "The bayes generator"), np.random.default_rng(seed)
    return fit_chain(
        cohort, budget, rng, "bayes", settings, lambda lesson: _table(find_parents(lesson, settings.parents))
    )


def find_parents(lesson: Lesson, most: int) -> list[Parent]:
    """Add the parent that raises the evidence most, while one does, on as many rows as there is time for."""
    features, child = lesson.some(max(_CELLS_A_SECOND * lesson.seconds / len(lesson.visible), _FEWEST_ROWS))
    if lesson.target_ordered:
        child = np.searchsorted(_thresholds(child, SCORED_CLASSES), child)
    candidates: list[tuple[Parent, np.ndarray]] = []
    for feature, values in zip(lesson.visible, features.T.copy(), strict=True):
        resolutions = [np.unique(values)[:-1]]
        if lesson.ordered[feature] and len(resolutions[0]) >= COARSE_CLASSES:
            resolutions.append(_thresholds(values, COARSE_CLASSES))
        candidates += [((int(feature), cuts), np.searchsorted(cuts, values).astype(np.int16)) for cuts in resolutions]

    parents: list[Parent] = []
    cells = np.zeros(len(child), dtype=np.int64)
    best = evidence(cells, child)
    while candidates and len(parents) < most:
        scores = [evidence(cells * (len(cuts) + 1) + states, child) for (_, cuts), states in candidates]
        if max(scores) <= best:
            break
        best, (parent, states) = max(scores), candidates[np.argmax(scores)]
        parents.append(parent)
        cells = np.unique(cells * (len(parent[1]) + 1) + states, return_inverse=True)[1]
        candidates = [candidate for candidate in candidates if candidate[0][0] != parent[0]]
    return parents


def evidence(cells: np.ndarray, child: np.ndarray) -> float:
    """The log marginal likelihood of a child's states (rows,), with one Dirichlet for each cell of its parents."""
    size, states = int(cells.max()) + 1, int(child.max()) + 1
    if size * states > MAX_SHARES:
        return -np.inf
    counts = np.bincount(cells * states + child, minlength=size * states).reshape(size, states)
    totals = gammaln(PRIOR * states) - gammaln(PRIOR * states + counts.sum(axis=1))
    return float(totals.sum() + (gammaln(PRIOR + counts[counts > 0]) - gammaln(PRIOR)).sum())


def _thresholds(classes: np.ndarray, count: int) -> np.ndarray:
    return np.unique(np.quantile(classes, np.arange(1, count) / count, method="lower"))


def _table(parents: list[Parent]) -> Proposal:
    """A conditional probability table as a tree, so that a cell with too few people joins its neighbour."""
    if not parents:
        return None
    (feature, cuts), *others = parents
    if not len(cuts):
        return _table(others)
    middle = len(cuts) // 2
    low, high = [(feature, cuts[:middle]), *others], [(feature, cuts[middle + 1 :]), *others]
    return lambda: (feature, int(cuts[middle]), _table(low), _table(high))
