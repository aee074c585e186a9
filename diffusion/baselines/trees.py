"""Sequential tree synthesis: each column is drawn from the leaf of a tree on the columns before it."""

import time
from functools import partial
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from diffusion.baselines.chain import ChainModel, ChainSettings, ClassCount, Lags, Lesson, fit_chain
from diffusion.baselines.partition import MAX_DEPTH, MAX_SHARES, Proposal
from diffusion.baselines.stored import read_settings
from diffusion.budget import Budget
from healthgym_env.cohort import Cohort
from healthgym_env.disclosure import MIN_PEOPLE

restore = ChainModel

_TRIAL_ROWS = 5000
_SLOWDOWN = 3  # a row costs about so much more in a whole tree, with its counting, than in the trial


class Settings(ChainSettings, frozen=True, forbid_unknown_fields=True):
    lags: Lags = 4
    classes: ClassCount = 48
    leaf: Annotated[int, Meta(ge=MIN_PEOPLE, le=10**9)] | None = None  # rows, at least; None: 1% of them, 10 to 50


def fit(cohort: Cohort, budget: Budget, seed: int, **given: Any) -> ChainModel:
    settings, rng = read_settings(Settings, given, "The trees generator"), np.random.default_rng(seed)
    return fit_chain(cohort, budget, rng, "trees", settings, partial(_propose, settings.leaf, rng))


def _propose(leaf: int | None, rng: np.random.Generator, lesson: Lesson) -> Proposal:
    """CART, on as many of the rows as there is time for. The leaves are counted on all of them."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # slow to import, and sampling needs none

    learner = (DecisionTreeRegressor if lesson.target_ordered else DecisionTreeClassifier)(
        min_samples_leaf=leaf or int(np.clip(len(lesson.rows) // 100, MIN_PEOPLE, 50)),
        max_depth=MAX_DEPTH,
        max_leaf_nodes=MAX_SHARES // (int(lesson.targets.max()) + 1),
        random_state=rng.integers(2**32),
    )
    started = time.monotonic()
    tree = learner.fit(*lesson.some(_TRIAL_ROWS)).tree_
    affordable = _TRIAL_ROWS * lesson.seconds / (_SLOWDOWN * (time.monotonic() - started) + 1e-6)
    if min(affordable, len(lesson.rows)) > _TRIAL_ROWS:
        tree = learner.fit(*lesson.some(affordable)).tree_
    lows, highs, features, thresholds = tree.children_left, tree.children_right, tree.feature, tree.threshold

    def subtree(node: int) -> Proposal:
        if lows[node] < 0:
            return None
        split = int(lesson.visible[features[node]]), int(np.floor(thresholds[node]))
        return lambda: (*split, subtree(lows[node]), subtree(highs[node]))

    return subtree(0)
