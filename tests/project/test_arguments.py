"""Seeds and switches are checked alike wherever they are taken."""

import pytest

import diffusion
import evaluation
from healthgym_env import HealthGymError, collect, draft_task, load_model, rollout
from healthgym_env.simulation.hiv_reference import reference_cohort
from healthgym_env.sources import extract

COHORT = reference_cohort(20).cut(3)
SEEDED = {
    "fit": lambda seed: diffusion.fit(COHORT, seed),
    "sample": lambda seed: load_model("hiv").sample(1, seed),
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
    "fit": lambda value: diffusion.fit(COHORT, progress=value),
    "simulator": lambda value: load_model("hiv").simulator(effects=value),
    "decode_action": lambda value: COHORT.task.decode_action(0, labels=value),
    "day_first": lambda value: draft_task(COHORT.to_frame(), "PatientID", day_first=value),
    "relaxed": lambda value: extract("sepsis", "eicu", ".", relaxed=value),
    "keep_undosed": lambda value: extract("sepsis", "eicu", ".", keep_undosed=value),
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
