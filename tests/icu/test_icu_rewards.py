import numpy as np
import pytest
from pytest import approx

from healthgym_env import load_task
from healthgym_env.rewards import Reward
from healthgym_env.rewards.sofa import sofa

HEALTHY = {"PaO2": 100, "FiO2": 0.21, "PlateletsCount": 200, "TotalBili": 1, "MeanBP": 75, "GCS": 15}
HEALTHY |= {"Creatinine": 1, "Output4H": 300}


def pay(task, before, after, done=False, reward=None):
    """`before` and `after` change the default chart, on which a treatment is the previous row's."""
    task = load_task(task)
    charts = np.tile(task.initial_chart, (2, 1))
    for chart, changes in zip(charts, (before, after), strict=True):
        chart[[task.index[name] for name in changes]] = list(changes.values())
    return Reward(task, reward)(charts[:1], task.actions_of(charts[1:]), charts[1:], np.array([done]))[0]


@pytest.mark.parametrize(
    ("name", "values", "points"),
    [
        ("PaO2", [84, 83.9, 63, 62.9, 42, 41.9, 21, 20.9], [0, 1, 1, 2, 2, 3, 3, 4]),
        ("PlateletsCount", [150, 149, 100, 99, 50, 49, 20, 19], [0, 1, 1, 2, 2, 3, 3, 4]),
        ("TotalBili", [1.1, 1.2, 1.9, 2, 5.9, 6, 11.9, 12], [0, 1, 1, 2, 2, 3, 3, 4]),
        ("GCS", [15, 14, 13, 12, 10, 9, 6, 5], [0, 1, 1, 2, 2, 3, 3, 4]),
        ("Creatinine", [1.1, 1.2, 1.9, 2, 3.4, 3.5, 4.9, 5], [0, 1, 1, 2, 2, 3, 3, 4]),
        ("Output4H", [84, 83, 34, 33], [0, 3, 3, 4]),
        ("MeanBP", [70, 69, 65, 64], [0, 1, 1, 2]),
    ],
)
def test_sofa_at_each_edge(name, values, points):
    assert sofa(HEALTHY | {name: np.array(values)}, np.zeros(1)).tolist() == points


def test_sofa_takes_the_worst_sign_of_each_organ_and_adds_the_organs():
    sick = HEALTHY | {"MeanBP": 50, "Creatinine": 2, "Output4H": 50, "GCS": 13}
    assert sofa(sick, np.array([0, 0.01, 0.1, 0.11])).tolist() == [6, 7, 7, 8]


@pytest.mark.parametrize(("pressure", "reward"), [(30, -1), (47.5, -0.575), (57.5, -0.1), (62.5, -0.025), (90, 0)])
def test_hypotension_before_the_first_urine_reading(pressure, reward):
    assert pay("hypotension", {}, {"MAP": pressure}) == approx(reward)


@pytest.mark.parametrize(("pressure", "urine", "reward"), [(55, 30, 0), (55, 29, -0.15), (47.5, 100, -0.575)])
@pytest.mark.parametrize("evidence", ["urine_m", "urine (readings)"])
def test_urine_waives_a_mildly_low_pressure(pressure, urine, reward, evidence):
    assert pay("hypotension", {}, {"MAP": pressure, "urine": urine, evidence: 1}) == approx(reward)


def test_the_dose_penalty_is_for_the_action_s_own_dose():
    after = {"MAP": 60, "vasopressors": 10, "fluid_boluses": 500}
    assert pay("hypotension", {"vasopressors": 40}, after, reward="hypotension_dose_penalty") == approx(-0.085)


@pytest.mark.parametrize(
    ("before", "after", "done", "reward"),
    [
        ({}, {}, False, 0),
        ({"GCS": 12}, {"GCS": 10}, False, -0.025),
        ({}, {"MaxVaso": 0.3}, False, -0.5),
        ({"MaxVaso": 0.05}, {}, False, 0.375),
        ({"Lactate": 3}, {"Lactate": 2}, False, 2 * np.tanh(1)),
        ({}, {"GCS": 14}, True, 14.875),
        ({}, {"Died": 1}, True, -15),
    ],
)
def test_sepsis(before, after, done, reward):
    assert pay("sepsis", before, after, done) == approx(reward)
