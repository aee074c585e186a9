import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from healthgym_env import HealthGymError, collect, load_dataset, load_model, load_task, normalized_score, rollout
from healthgym_env.offline import DATASETS, packing, stored, transitions
from healthgym_env.policies import Estimate, policy_probs
from healthgym_env.tasks import BUILT_IN

SCRIPT = Path(__file__).parents[2] / "scripts/build_datasets.py"
STALE = "The stored datasets are stale: run scripts/build_datasets.py, then benchmarks/offline_baselines.py."


@pytest.fixture(scope="module")
def builder():
    return runpy.run_path(str(SCRIPT))


@pytest.mark.parametrize("task", BUILT_IN)
def test_the_datasets_were_made_from_the_shipped_model_and_expert(builder, task):
    assert stored.read_index(task).made_from == builder["made_from"](task), STALE


@pytest.mark.parametrize("name", DATASETS)
def test_the_environment_still_gives_the_stored_patients(builder, name):
    """Catches a change to the simulator's code. Rounding differs between machines, and can send a stay another way."""
    task, policy = name.removesuffix("-v0").split("/")
    seed = builder["FIRST_LOG_SEED"] + stored.POLICIES.index(policy)
    fresh, kept = collect(builder["behaviour"](task, policy), task, 30, seed), load_dataset(name).take(np.arange(30))
    stays = zip(*(np.split(log.values, log.starts[1:]) for log in (fresh, kept)), strict=True)
    assert np.mean([np.array_equal(new[:8].round(6), old[:8].round(6)) for new, old in stays]) > 0.7, STALE


@pytest.mark.parametrize("name", DATASETS)
def test_actions_were_drawn_with_the_stored_probabilities(name):
    log = load_dataset(name)
    probs = log.action_probs.astype(float)
    assert log.task == load_model(log.task.name).task
    assert np.abs(probs.sum(axis=1) - 1).max() < 1e-5
    assert (probs[np.arange(len(probs)), log.actions] > 0).all()
    surplus = np.bincount(log.actions, minlength=log.task.action_count) - probs.sum(axis=0)
    assert (np.abs(surplus) <= 4.5 * np.sqrt((probs * (1 - probs)).sum(axis=0)) + 2).all()


@pytest.mark.parametrize("task", BUILT_IN)
def test_the_stored_probabilities_are_the_policies_own(task):
    expert, clinician = (load_dataset(f"{task}/{name}-v0").take(np.arange(20)) for name in ("expert", "clinician"))
    assert np.array_equal(policy_probs("expert", expert), expert.action_probs)
    gaps = policy_probs("clinician", clinician, env=task) - clinician.action_probs
    assert np.abs(gaps[transitions(clinician).rows]).max() < 0.005


@pytest.mark.parametrize("task", BUILT_IN)
def test_random_scores_0_and_the_expert_100(task):
    index = stored.read_index(task)
    assert index.expert_return > index.random_return
    assert normalized_score(task, [index.random_return, index.expert_return]).tolist() == [0, 100]
    for policy, score in (("random", 0), ("expert", 100)):
        name = f"{task}/{policy}-v0"
        scores = Estimate.of_mean(normalized_score(name, transitions(load_dataset(name)).returns()))
        assert abs(scores.mean - score) < scores.high - scores.low


def test_a_rollout_and_its_value_are_scored_by_their_mean():
    result, index = rollout("guideline", "hiv", patients=5), stored.read_index("hiv")
    expected = 100 * (result.returns.mean() - index.random_return) / (index.expert_return - index.random_return)
    assert [normalized_score("hiv", given) for given in (result, result.value)] == pytest.approx([expected] * 2)


def test_a_rollout_on_another_scale_is_not_scored():
    with pytest.raises(HealthGymError, match="This rollout is of task 'hiv'"):
        normalized_score("sepsis", rollout(0, "hiv", patients=1))
    with pytest.raises(HealthGymError, match=r"a discount of 0\.9"):
        normalized_score("hiv", rollout(0, "hiv", patients=1, discount=0.9))
    with pytest.raises(HealthGymError, match="with the reward hypotension_dose_penalty"):
        normalized_score("hypotension", rollout(0, "hypotension", patients=1, reward="hypotension_dose_penalty"))
    with pytest.raises(HealthGymError, match="of numbers, or of one rollout"):
        normalized_score("hiv", [Estimate(1, 0, 2)])


def test_a_damaged_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "FOLDER", shutil.copytree(stored.FOLDER, tmp_path / "datasets"))
    path = stored.dataset_path("hiv", "expert")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(HealthGymError, match=r"hiv-expert-v0\.xz: does not match its checksum"):
        load_dataset("hiv/expert-v0")


def test_an_unknown_name_gets_the_list():
    with pytest.raises(HealthGymError, match="hiv/clinician-v0"):
        load_dataset("hiv/clinician")
    with pytest.raises(HealthGymError, match="HealthGym-HIV-v0"):
        normalized_score("HealthGym-HIV-Reference-v0", 1.0)


def test_the_datasets_fit_in_the_package():
    assert sum(path.stat().st_size for path in stored.FOLDER.iterdir()) < 5.5e6


@pytest.mark.parametrize("task", BUILT_IN)
def test_packing_keeps_any_values_exactly(scrambled, task):
    cohort = scrambled(load_task(task), [1, 20, 7] * 20)
    probs = packing.storable(np.random.default_rng(0).dirichlet([0.1] * cohort.task.action_count, len(cohort.values)))
    back = packing.unpack(packing.pack(replace(cohort, action_probs=probs)), cohort.task, "packed")
    assert np.array_equal(back.values, cohort.values)
    assert np.array_equal(back.lengths, cohort.lengths)
    assert np.array_equal(back.action_probs, probs.astype(np.float32))


@given(arrays(float, (3, 24), elements=st.just(0) | st.floats(1e-12, 1)).filter(lambda weights: weights.any(1).all()))
def test_storable_probabilities_stay_close_and_keep_their_support(weights):
    probs = weights / weights.sum(axis=1, keepdims=True)
    rounded = packing.storable(probs)
    assert np.array_equal(rounded > 0, probs > 0)
    assert np.abs(rounded - probs).max() < 0.005
    assert np.array_equal(packing.storable(rounded), rounded)
