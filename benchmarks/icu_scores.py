"""How closely an ICU model's patients follow real ones, as plain values for its card."""

from collections.abc import Callable

import numpy as np
from scipy.stats import ks_2samp

import evaluation
from evaluation.metrics.hierarchical import ALPHA, DRAW_SIZE, DRAWS, PASS_SHARE, ks_p
from healthgym_env.cohort import Cohort
from healthgym_env.models import Model

PATIENTS = 4000

Scores = dict[str, float]


def closeness(real: Cohort, other: Cohort) -> Scores:
    """On the paper's variables, over all rows with unmeasured values carried forward, as in its tables."""
    rng = np.random.default_rng(0)
    pairs = {v.name: (real.column(v.name), other.column(v.name)) for v in real.task.declared if v.role != "outcome"}
    gaps = {name: _ks(*pair) for name, pair in pairs.items()}
    draws = [[rng.choice(column, (DRAWS, DRAW_SIZE)) for column in pair] for pair in pairs.values()]
    return {
        f"Variables of {len(pairs)} that pass the paper's KS test": sum(
            float(np.mean(ks_p(*drawn) > ALPHA) > PASS_SHARE) for drawn in draws
        ),
        **{f"KS statistic, {action.name}": gaps[action.name] for action in real.task.actions},
        "KS statistic, mean variable": float(np.mean(list(gaps.values()))),
        "KS statistic, worst variable": max(gaps.values()),
        "KS statistic, stay length": _ks(real.lengths, other.lengths),
    }


def description(cohort: Cohort) -> Scores:
    task = cohort.task
    low, high = np.array([variable.bounds for variable in task.declared]).T
    values = cohort.values[:, : len(task.declared)]
    totals = values[:, [variable.total_of is not None for variable in task.declared]]
    measured = np.all([cohort.measured(name) for name in task.rising], axis=0)
    pressures = np.array([cohort.column(name)[measured] for name in task.rising])
    found = {
        "Rows a stay": cohort.lengths.mean(),
        **{f"Rows with any {v.name}, %": 100 * np.mean(cohort.column(v.name) > 0) for v in task.actions},
        "Values outside their range": np.sum((values < low) | (values > high)),
        "Measured pressures out of order, %": 100 * np.mean((np.diff(pressures, axis=0) < 0).any(axis=0)),
    }
    if "Died" in task.index:
        found["Running totals that fall"] = np.sum(np.diff(totals, axis=0)[cohort.steps[1:] > 0] < 0)
        found["Died in hospital, %"] = 100 * cohort.column("Died")[cohort.ends].mean()
    return {name: float(value) for name, value in found.items()}


def against_training(model: Model, cohort: Cohort) -> dict[str, Scores]:
    synthetic = model.sample(PATIENTS, seed=0)
    return {
        "real": description(cohort),
        "synthetic": description(synthetic),
        "synthetic against training": closeness(cohort, synthetic),
    }


def cross_validated(train: Callable[[Cohort], Model], cohort: Cohort, folds: int) -> dict[str, Scores]:
    """Every person is held out once, from a model that is trained afresh on the others."""
    fold_of = np.random.default_rng(0).permutation(cohort.people.max() + 1)[cohort.people] % folds
    found = []
    for fold in range(folds):
        seen, held_out = cohort.take(fold_of != fold), cohort.take(fold_of == fold)
        synthetic = train(seen).sample(PATIENTS, seed=0)
        privacy = evaluation.check_privacy(seen, synthetic, held_out)
        found.append(
            {
                "synthetic against held-out": closeness(held_out, synthetic),
                "training against held-out": closeness(held_out, seen),
                "privacy": {
                    "Nearest-patient membership AUC": privacy.figures["membership_auc"].value,
                    "Share of folds that pass every privacy check": float(privacy.passed is True),
                },
            }
        )
    return {
        part: {name: float(np.mean([fold[part][name] for fold in found])) for name in scores}
        for part, scores in found[0].items()
    }


def _ks(first: np.ndarray, second: np.ndarray) -> float:
    return float(ks_2samp(first, second, method="asymp").statistic)
