"""A path works wherever a model does."""

from pathlib import Path

import numpy as np
import pytest

from evaluation import compare_policies
from healthgym_env import HealthGymError, collect, load_model, rollout
from healthgym_env.policies import policy_probs


@pytest.fixture(scope="module")
def model():
    return load_model("hiv")


@pytest.fixture(params=["mine.hgym", Path("mine.hgym"), "models/HealthGym-mine"], ids=repr)
def path(request, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save(request.param)
    return request.param


def test_a_path_is_rolled_out_as_its_model(path, model):
    assert np.array_equal(rollout(3, path, 2, history=2).returns, rollout(3, model, 2).returns)
    log = collect("clinician", path, 2)
    assert np.array_equal(log.values, collect("clinician", model, 2).values)
    assert np.array_equal(policy_probs("clinician", log, env=path), policy_probs("clinician", log, env=model))


def test_policies_are_compared_in_a_path_with_their_reward_and_history(model, tmp_path):
    model.save(tmp_path / "mine.hgym")
    log = collect("random", model, 150).cut(3)
    found = compare_policies(log, log, env=tmp_path / "mine.hgym", reward=lambda *_: 1, history=2, seeds=1)
    assert found.clinician_value == 59


def test_the_reference_simulator_has_the_name_that_model_takes():
    assert np.array_equal(rollout(3, "hiv-reference", 2).returns, rollout(3, "HealthGym-HIV-Reference-v0", 2).returns)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("absent.hgym", {}, "absent.hgym: there is no such model file"),
        (Path("absent"), {}, "absent: there is no such model file"),
        ("absent", {}, "is no model file, no environment id"),
        (r"Q:\models\absent", {}, "is no model file, no environment id"),
        ("absent.hgym", {"model": "hiv"}, "leave model= out"),
    ],
)
def test_what_names_no_environment_is_refused(env, settings, message):
    with pytest.raises(HealthGymError, match=message):
        rollout(0, env, **settings)
