"""Seeds and switches are checked alike wherever they are taken."""

import pytest

import evaluation
from healthgym_env import HealthGymError, collect, rollout
from healthgym_env.simulation.hiv_reference import reference_cohort

COHORT = reference_cohort(20).cut(3)
SEEDED = {
    "split": lambda seed: COHORT.split(seed=seed),
    "reference_cohort": lambda seed: reference_cohort(1, seed),
    "rollout": lambda seed: rollout(0, "hiv-reference", 1, seed),
    "collect": lambda seed: collect(0, "hiv-reference", 1, seed),
    "evaluate": lambda seed: evaluation.evaluate(COHORT, COHORT, agent=None, seed=seed),
    "check_privacy": lambda seed: evaluation.check_privacy(COHORT, COHORT, seed=seed),
    "train_agent": lambda seed: evaluation.train_agent(COHORT, "tabular", seed=seed),
    "estimate_value": lambda seed: evaluation.estimate_value(COHORT, 0, seed=seed),
}
SWITCHED = {
    "to_frame": lambda value: COHORT.to_frame(labels=value),
    "save": lambda value: COHORT.save("cohort.csv", labels=value),
}


@pytest.mark.parametrize("name", SEEDED)
def test_a_seed_is_a_whole_number_from_0(name):
    for seed in (-1, 0.5, "0", None, True):
        with pytest.raises(HealthGymError, match="A seed is one whole number from 0"):
            SEEDED[name](seed)


@pytest.mark.parametrize("name", SWITCHED)
def test_a_switch_is_true_or_false(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for value in (0.5, "no", {"a": 1}):
        with pytest.raises(HealthGymError, match="is True or False"):
            SWITCHED[name](value)
