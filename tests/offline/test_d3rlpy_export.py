import numpy as np
import pytest

from healthgym_env import HealthGymError, as_policy, collect, rollout
from healthgym_env.offline import transitions

pytestmark = pytest.mark.filterwarnings("ignore:.*stays have one row")
REFERENCE = "HealthGym-HIV-Reference-v0"


def picked(dataset):
    return [dataset.transition_picker(*dataset.buffer[place]) for place in range(dataset.transition_count)]


@pytest.mark.parametrize("early_end", ["censored", "outcome"])
@pytest.mark.parametrize("history", [1, 3])
def test_d3rlpy_sees_exactly_the_transitions_and_returns(ward, ward_reward, early_end, history):
    cohort = ward(early_end)
    dataset, found = cohort.to_d3rlpy(ward_reward, history), transitions(cohort, ward_reward, history)
    seen = picked(dataset)
    assert np.array_equal([each.observation for each in seen], found.observations)
    assert [each.action.item() for each in seen] == found.actions.tolist()
    assert [each.reward.item() for each in seen] == pytest.approx(found.rewards)
    assert [each.terminal for each in seen] == found.terminated.tolist()
    # This includes the observation after a truncated stay's last action. After a terminal one d3rlpy has none.
    going_on = ~found.terminated
    assert np.array_equal(
        np.array([each.next_observation for each in seen])[going_on], found.next_observations[going_on]
    )
    assert [episode.compute_return() for episode in dataset.episodes] == pytest.approx(found.returns()[[0, 2, 3]])


@pytest.mark.parametrize("grown", [False, True])
def test_batches_are_those_of_d3rlpys_own_buffer(ward, ward_reward, grown):
    import d3rlpy

    ours = ward().to_d3rlpy(ward_reward)
    if grown:
        ours.append_episode(ward("outcome").to_d3rlpy(ward_reward).episodes[1])
    batches = []
    for dataset in (ours, d3rlpy.dataset.create_infinite_replay_buffer(ours.episodes)):
        d3rlpy.seed(1)
        batch = dict(vars(dataset.sample_transition_batch(50)))
        batch["transitions"] = [each.rewards_to_go.sum() for each in batch["transitions"][1:]]
        batches.append(batch)
    np.testing.assert_equal(*batches)


def test_the_action_space_comes_from_the_task(ward, ward_reward):
    """The cohort uses only actions 0, 2 and 3, and its doses happen to be whole numbers."""
    info = ward().to_d3rlpy(ward_reward).dataset_info
    assert (info.action_space.name, info.action_size) == ("DISCRETE", 5)


def test_two_part_actions_are_one_id_with_a_decoder():
    treatment = {"Base Drug Combo": 2, "Comp. NNRTI": 1}
    log = collect(treatment, REFERENCE, patients=2)
    (action,) = {each.action.item() for each in picked(log.to_d3rlpy())}
    assert log.task.decode_action(action) == treatment


def test_the_dataset_shares_no_memory_with_the_cohort(ward, ward_reward):
    cohort = ward()
    cohort.to_d3rlpy(ward_reward).episodes[0].actions[:] = 4
    assert cohort.actions[:3].tolist() == [0, 2, 3]


def test_an_agent_fits_and_rolls_out():
    import d3rlpy

    agent = d3rlpy.algos.DiscreteBCConfig(batch_size=8, learning_rate=0.01).create()
    with pytest.raises(HealthGymError, match="has not been trained"):
        rollout(agent, REFERENCE, patients=4)
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    agent.fit(collect(9, REFERENCE, patients=4).to_d3rlpy(history=2), n_steps=30, n_steps_per_epoch=30, **quiet)
    cloned = rollout(agent, REFERENCE, patients=4, history=2)
    assert np.array_equal(cloned.returns, rollout(9, REFERENCE, patients=4).returns)
    with pytest.raises(HealthGymError, match="history="):
        rollout(agent, REFERENCE, patients=4)
    with pytest.raises(HealthGymError, match="discrete"):
        as_policy(d3rlpy.algos.SACConfig().create())
