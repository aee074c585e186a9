"""The short cuts that make a learned simulator quick change none of its results."""

import gymnasium as gym
import numpy as np
import onnx
import pytest

from healthgym_env import load_model
from healthgym_env.models.network_noise import NetworkNoise
from healthgym_env.simulation.noise import patient_keys

KEYS = patient_keys(0, np.arange(8))


@pytest.fixture(scope="module", params=["hiv", "sepsis"])
def learned(request):
    return load_model(request.param).learned


def test_a_lone_patient_takes_the_step_that_they_take_in_a_batch(learned):
    patients, actions = learned.start(KEYS), np.arange(8)
    together = learned.advance(patients, actions)
    alone = [learned.advance(patients.take([place]), actions[[place]]) for place in range(8)]
    # Matrix products round by the size of the batch, which can move a rare number to its neighbour.
    equal = [place for place in range(8) if (alone[place].charts == together.charts[place]).all()]
    assert len(equal) >= 7
    for place in equal:
        assert alone[place].last == together.last[place]
        np.testing.assert_allclose(alone[place].clinician_probs[0], together.clinician_probs[place], atol=1e-4)


def test_every_node_of_two_joined_graphs_has_a_name_of_its_own(learned):
    """ONNX Runtime 1.20 and 1.21 refuse the graph otherwise."""
    joined = learned.graphs["step"].then(learned.graphs["read"], noise="end")
    names = [node.name for node in onnx.load_from_string(joined._content).graph.node]
    assert len(set(names) - {""}) == len(names)


def test_noise_made_ahead_is_the_same_noise():
    noise = NetworkNoise(np.array([0, 1, 2]), stream=1)
    for key, step in [(0, 0), (0, 31), (0, 32), (1, 32), (0, 5)]:
        keys, steps = KEYS[[key]], np.array([step])
        np.testing.assert_array_equal(noise.stepping(keys, steps), noise(keys, steps))


def test_given_charts_get_the_tokens_of_the_vocabulary(learned):
    patients, vocabulary, rng = learned.start(KEYS), learned.vocabulary, np.random.default_rng(0)
    for step in range(6):
        charts = learned.advance(patients, np.arange(8) + 3 * step).charts
        for place, variable in enumerate(learned.task.columns):
            if variable.is_numeric and variable.role != "static":
                on_edges = rng.choice([*variable.edges, *variable.bounds], 8)
                charts[:, place] = on_edges if step % 2 else charts[:, place] * rng.choice([1, 0.97, 1.3], 8)
        patients = learned.advance(patients, learned.task.actions_of(charts), charts)
        np.testing.assert_array_equal(patients.hidden["tokens"], vocabulary.encode(charts)[:, vocabulary.history])


def test_a_given_value_is_carried_exactly_until_it_is_measured_again():
    learned = load_model("hiv").learned
    charts, load, flag = learned.start(KEYS).charts, learned.task.index["VL"], learned.task.index["VL (M)"]
    charts[:, load] = 1234.567
    following = learned.advance(learned.start(KEYS, charts), np.full(8, 3)).charts
    assert set(following[following[:, flag] == 0, load]) == {1234.567}


def test_an_episode_ends_at_the_horizon_where_logged_stays_outlast_it():
    model = load_model("hiv")
    model.file.arrays["end_log_odds"] = np.full(100, -50, dtype=np.float32)
    model = type(model)(model.file)
    simulator = model.simulator()
    patients = simulator.start(KEYS)
    while not patients.last.any():
        patients = simulator.advance(patients, np.full(8, 3))
    assert patients.last.all()
    assert (patients.steps[0], model.sample(1).lengths[0]) == (59, 100)


def test_a_batch_that_two_threads_share_holds_the_same_patients():
    firsts = []
    for count in (1001, 700):
        envs = gym.make_vec("HealthGym-HIV-v0", num_envs=count)
        envs.reset(seed=0)
        firsts.append(envs.step(np.arange(count) % 24)[0])
    assert len(firsts[0]) == 1001
    assert np.isclose(firsts[0][:700], firsts[1], atol=1e-5).all(axis=1).mean() > 0.99
