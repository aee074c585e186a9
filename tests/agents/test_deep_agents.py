import random

import d3rlpy
import numpy as np
import pytest
import torch
from d3rlpy.algos import DiscreteSACConfig, DoubleDQNConfig, SACConfig
from d3rlpy.preprocessing import StandardObservationScaler, StandardRewardScaler

from evaluation.ope import ward
from evaluation.policies import compare_policies, train_agent
from evaluation.policies.batches import Batches
from evaluation.policies.experience import Experience
from healthgym_env import HealthGymError, rollout
from healthgym_env.offline import transitions
from healthgym_env.simulation.hiv_reference import reference_cohort

REFERENCE = "HealthGym-HIV-Reference-v0"
COHORT = ward.log(4000)
LOG = transitions(COHORT, ward.reward)
STATE = COHORT.column("state")[LOG.rows]


def train(agent, updates=5, **settings):
    return train_agent(COHORT, agent, updates=updates, reward=ward.reward, **settings)


@pytest.mark.parametrize("name", ["bcq", "cql", "dqn"])
def test_agents_learn_that_treating_the_ill_pays_later(name):
    early = (LOG.steps < 2) & (STATE < 2)  # stable or ill; CQL rightly sides with clinicians on the critical
    chosen = train(name, updates=300).predict(LOG.observations[early])
    assert (chosen == (STATE[early] == 1)).mean() > 0.9


def test_cloning_copies_the_clinician():
    chosen = train("bc", updates=100).predict(LOG.observations)
    assert chosen[STATE == 0].mean() < 0.05 and chosen[STATE == 2].mean() > 0.95


def test_default_bcq_beats_the_clinician():
    agent = train_agent(reference_cohort(3000, seed=0))
    assert (rollout(agent, REFERENCE, 300, seed=1) - rollout("clinician", REFERENCE, 300, seed=1)).low > 0


def test_a_seed_repeats_and_nothing_global_changes(tmp_path, monkeypatch, capsys):
    def global_state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    monkeypatch.chdir(tmp_path)
    before = global_state()
    one, again, other = (train("bcq", seed=seed).predict_value(LOG.observations, LOG.actions) for seed in (1, 1, 2))
    assert (one == again).all() and (one != other).any()
    assert global_state() == before and not list(tmp_path.iterdir()) and not capsys.readouterr().out


def test_an_agent_is_an_ordinary_d3rlpy_agent_with_all_of_the_tasks_actions(tmp_path):
    cohort = reference_cohort(3, seed=0)
    agent, observations = train_agent(cohort, updates=3, history=2), transitions(cohort, history=2).observations
    agent.save(str(tmp_path / "agent.d3"))
    loaded = d3rlpy.load_learnable(str(tmp_path / "agent.d3"))
    assert loaded.action_size == 24
    np.testing.assert_array_equal(loaded.predict(observations), agent.predict(observations))


def test_a_config_gets_its_scalers_fitted_on_a_copy():
    config = DoubleDQNConfig(observation_scaler=StandardObservationScaler(), reward_scaler=StandardRewardScaler())
    agent = train(config)
    np.testing.assert_allclose(agent.observation_scaler.mean, LOG.observations.mean(axis=0), atol=1e-3)
    assert agent.reward_scaler.mean == pytest.approx(LOG.rewards.mean())
    assert not config.observation_scaler.built


def test_any_discrete_config_can_be_compared():
    found = compare_policies(COHORT, COHORT, agent=DiscreteSACConfig(), reward=ward.reward, seeds=1, updates=2)
    assert (found.agent, found.seeds) == ("DiscreteSAC", 1)


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        (SACConfig(), {}, "discrete actions"),
        (DoubleDQNConfig, {}, "not the config"),
        ("ppo", {}, "no agent named"),
        ("bcq", {"updates": 0}, "updates is a whole number from 1"),
        ("bcq", {"seed": -1}, "seed"),
        ("tabular", {}, "for deep agents"),
    ],
)
def test_wrong_agents_are_refused(agent, settings, message):
    with pytest.raises(HealthGymError, match=message):
        train(agent, **settings)


def test_a_span_ends_at_a_change_of_action_the_end_of_the_stay_or_its_limit():
    experience = Experience.of(transitions(ward.log(200, chances=(0.1, 0.1, 0.9)), ward.reward))
    batches, log = Batches.of_decisions(experience, 0.5, longest=3, change_share=0.9), experience.log
    for first in range(len(log)):
        same = [
            (log.stays[i], log.actions[i]) == (log.stays[first], log.actions[first])
            for i in range(len(log))[first : first + 3]
        ]
        span = [*same, False].index(False)
        assert batches.spans[first] == span
        assert batches.rewards[first] == pytest.approx(log.rewards[first : first + span] @ 0.5 ** np.arange(span))

    changes = (log.steps == 0) | (log.actions != np.roll(log.actions, 1))
    assert batches.weights[changes].sum() / batches.weights.sum() == pytest.approx(0.9)
    batch = next(batches.draw(500, 1, np.random.default_rng(0)))
    step, next_step = ((batch[name][:, 0] + 1) * 2.5 for name in ("observations", "next_observations"))
    np.testing.assert_allclose(next_step - step, batch["intervals"][:, 0], atol=1e-5)
    is_home = batch["next_observations"][:, 1 + ward.HOME] == 1
    np.testing.assert_array_equal(batch["terminals"][:, 0], is_home | (next_step > 4.5))
