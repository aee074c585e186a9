import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import healthgym_env
from healthgym_env import HealthGymError, Notice
from healthgym_env.offline import observations

REPLAY = "HealthGym-HIV-Replay-v0"


@pytest.fixture
def table():
    """Patient 5 takes actions 3, 3 and 6; patient 6 has one row; patient 8 takes action 3 twice."""
    rows = {
        "PatientID": [5, 5, 5, 6, 8, 8],
        "Timestep": [0, 1, 2, 0, 0, 1],
        "VL": [50_000, 1000, 20, 900, 700, 600],
        "Base Drug Combo": [0, 0, 1, 0, 0, 0],
        "Comp. NNRTI": [3, 3, 2, 3, 3, 3],
        "Drug (M)": 1,
    }
    rest = {"CD4": 500, "Rel CD4": 25, "Gender": 1, "Ethnic": 3, "Comp. INI": 0, "Extra PI": 5, "Extra pk-En": 0}
    return pd.DataFrame(rows | rest | {"VL (M)": 1, "CD4 (M)": 1})


def make(data, **settings):
    with pytest.warns(Notice, match="1 of 3 stays have one row"):
        return gym.make(REPLAY, data=data, **settings)


def test_it_pays_the_published_reward_whatever_the_agent_does(table, tmp_path):
    table.to_csv(tmp_path / "hiv.csv", index=False)
    env = make(tmp_path / "hiv.csv")
    for action in (3, 20):
        _, info = env.reset(options={"patient": 5})
        assert (info["logged_action"], info["matched"]) == (-1, False)
        first, second = env.step(action), env.step(action)
        assert [first[1], second[1]] == pytest.approx([-1.11, 8.73], abs=0.005)
        assert (first[2:4], second[2:4]) == ((False, False), (False, True))
        assert (second[4]["logged_action"], second[4]["matched"]) == (3, action == 3)
        assert second[4]["values"][env.unwrapped.observation_names.index("VL")] == 20


def test_a_users_reward_is_paid_for_the_logged_action(table):
    env = make(table, reward=lambda row, action, next_row, done: action + row["VL"])
    env.reset(options={"patient": 5, "step": 1})
    assert env.step(0)[1] == 1003


def test_stays_of_one_row_are_never_started(table):
    env = make(table)
    load = env.unwrapped.observation_names.index("VL")
    assert {env.reset(seed=seed)[1]["values"][load] for seed in range(20)} == {50_000, 700}
    with pytest.raises(HealthGymError, match="patient 6 has no row after step 0"):
        env.reset(options={"patient": 6})


def test_clinician_probs_are_the_shares_after_the_same_previous_action(table):
    env = make(table)
    env.reset(options={"patient": 5})
    info = env.step(0)[4]
    assert info["clinician_probs"][[3, 6]] == pytest.approx([2 / 3, 1 / 3])
    assert np.flatnonzero(info["action_mask"]).tolist() == [3, 6]


def test_a_log_brings_its_own_probabilities():
    log = healthgym_env.collect("random", "HealthGym-HIV-Reference-v0", patients=2)
    assert gym.make(REPLAY, data=log).reset()[1]["clinician_probs"] == pytest.approx([1 / 24] * 24)


def test_the_text_chart_has_each_treatment_on_its_own_row_and_nothing_from_the_future(table):
    env = make(table, render_mode="ansi")
    env.reset(options={"patient": 5})
    env.step(0)
    lines = [" ".join(line.split()) for line in env.render().splitlines()]
    assert lines[:4] == [
        "hiv, step 1 of 59",
        "Gender: male, Ethnic: Caucasian",
        "step 0 1",
        "VL (copies/mL) 50,000 1,000",
    ]
    assert "Base Drug Combo FTC + TDF ." in lines


def test_an_outcome_is_rendered_only_at_the_end(toy):
    env = toy(render_mode="ansi")
    env.reset(seed=0)
    while True:
        assert "died" not in env.render()
        if env.step(2)[2]:
            break
    assert "died: " in env.render()


@pytest.mark.parametrize("patient", [8, 8.0, "8", np.int32(8), [8]])
def test_a_patient_is_found_however_their_id_is_typed(table, patient):
    env = make(table)
    assert env.reset(options={"patient": patient})[1]["values"][env.unwrapped.observation_names.index("VL")] == 700


def test_it_can_walk_the_reference_simulators_patients(hiv_cohort):
    env = gym.make(REPLAY, model="hiv-reference", patients=2)
    np.testing.assert_array_equal(env.reset(options={"patient": 1})[0], observations(hiv_cohort.take([1]))[0])
