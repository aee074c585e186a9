import subprocess
import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from healthgym_env import HealthGymError, as_policy, collect
from healthgym_env.offline import observations
from healthgym_env.policies import Policy, Rule, mix, policy_probs


@pytest.mark.parametrize(
    "agent",
    [
        2,
        np.int64(2),
        "maximum",
        {"dose": 2},
        lambda observation: 2,
        lambda observations: np.full(len(observations), 2.0),
        lambda observations: [[0, 0, 1]] * len(observations),
        as_policy(lambda observation: [0, 0, 1], batched=False),
        SimpleNamespace(predict=lambda observations: np.full(len(observations), 2)),
        SimpleNamespace(action_probs=lambda observations: np.eye(3)[[2] * len(observations)]),
    ],
)
def test_every_way_to_say_one_action(toy, agent):
    assert set(collect(agent, toy(), patients=3).actions) == {2}


def test_a_function_of_one_observation_decides_for_each_patient(toy):
    log = collect(lambda observation: int(np.max(observation[1]) > -0.9), toy(), patients=40)
    assert np.array_equal(log.actions, log.column("level") > 0.5)
    with pytest.raises(ValueError, match="batched=False"):
        collect(lambda observation: 1 if observation[1] > 0 else 0, toy())


class Forgetful(Policy):
    def act(self, view, memory):
        return np.zeros(len(view)), [1, 2]


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (3, "chose action 3"),
        (-1, "chose action -1"),
        (lambda observations: np.full(len(observations), 0.5), "chose action 0.5"),
        (lambda observations: np.full(len(observations), np.nan), "chose action nan"),
        (lambda observations: np.ones((len(observations), 3)), "sum to 1"),
        (lambda observations: np.tile([-1, 1, 1], (len(observations), 1)), "0 or more"),
        (lambda observations: np.full((len(observations), 3), np.nan), "sum to 1"),
        (lambda observations: np.zeros((len(observations), 2)), "shape"),
        (lambda observations: None, "shape"),
        (Rule(lambda view: view["Died"]), "an observation has only"),
        (Forgetful(), "memory"),
        ("expert", "It has: random, clinician, never, maximum"),
        (object(), "is not a policy"),
    ],
)
def test_a_bad_policy_gets_one_clear_error(toy, agent, message):
    with pytest.raises(HealthGymError, match=message):
        collect(agent, toy(), patients=5)


def test_a_mixture_needs_a_share():
    with pytest.raises(HealthGymError, match="between 0 and 1"):
        mix(0, 1, 10)


def test_stable_baselines_agents(toy):
    sb3 = pytest.importorskip("stable_baselines3")
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    envs = VecNormalize(DummyVecEnv([toy]))
    agent = sb3.PPO("MlpPolicy", envs, n_steps=64, seed=0, learning_rate=0.01).learn(64)
    log = collect(agent, toy(), patients=30)
    seen = envs.normalize_obs(observations(log))
    assert np.array_equal(log.actions, agent.predict(seen, deterministic=True)[0])
    log_probs = agent.policy.evaluate_actions(torch.as_tensor(seen), torch.as_tensor(log.actions))[1].detach()
    probs = policy_probs(as_policy(agent, deterministic=False), log)
    np.testing.assert_allclose(probs[np.arange(len(seen)), log.actions], log_probs.exp(), rtol=1e-5)

    dqn = sb3.DQN("MlpPolicy", toy(), buffer_size=10, seed=0)
    assert np.array_equal(policy_probs(dqn, log).argmax(axis=1), dqn.predict(observations(log), deterministic=True)[0])
    with pytest.raises(HealthGymError, match="deterministic=True"):
        as_policy(dqn, deterministic=False)
    with pytest.raises(HealthGymError, match="history="):
        collect(dqn, toy(history=2))


class RecurrentMaskedNetwork:
    """The calling convention of sb3-contrib: masks by keyword, and a state of (layers, patients, width)."""

    observation_space, action_space = gym.spaces.Box(-5, 5, (6,)), gym.spaces.Discrete(3)
    set_training_mode = None

    def predict(self, observation, state=None, episode_start=None, deterministic=False, action_masks=None):
        state = state or (np.tile(observation[:, 1:2], (2, 1, 4)),)
        return np.where(state[0][1, :, 3] > -0.9, action_masks.sum(axis=1) - 1, 0), state


def test_a_recurrent_and_masked_network(toy):
    log = collect(RecurrentMaskedNetwork(), toy(), patients=40)
    expected = (log.column("level")[log.starts] > 0.5)[log.stays]
    expected[log.ends] = False  # where the mask allows only dose 0
    assert np.array_equal(log.actions, expected)


def test_policies_and_datasets_import_no_learning_library():
    code = (
        "import sys, healthgym_env as h; h.rollout('expert', 'hiv', 2); h.to_arrays(h.load_dataset('hiv/expert-v0'));"
        "assert not {'torch', 'd3rlpy', 'stable_baselines3', 'minari', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["batched", "deterministic"])
def test_a_switch_is_true_or_false(name):
    with pytest.raises(HealthGymError, match=f"{name} is True or False"):
        as_policy(lambda observation: 0, **{name: "False"})
