"""What the clinic does. Regimens are chosen from the recorded history alone, so its logs are unconfounded."""

import numpy as np

from healthgym_env.simulation.noise import choose

FAILURE = 200.0  # copies/mL
PATIENCE = 4  # months that a regimen gets before a high viral load counts as failure
SWITCH_ON_FAILURE, SWITCH_OTHERWISE = 0.15, 0.008  # monthly chances

# How often each regimen is begun: bases down; NVP, EFV, RPV and no NNRTI across.
_HABIT = np.array(
    [
        [0.6, 15.5, 13.0, 24.0],
        [0.3, 4.0, 1.5, 24.0],
        [0.1, 0.1, 2.5, 3.5],
        [0.1, 0.1, 0.1, 10.0],
        [0.1, 0.1, 0.1, 3.0],
        [0.1, 0.1, 0.1, 0.5],
    ]
).ravel()
FIRST_CHOICE = 0.88 * _HABIT / _HABIT.sum() + 0.12 / _HABIT.size
_STAY = np.eye(_HABIT.size)
_NEXT_CHOICE = (1 - _STAY) * FIRST_CHOICE / (1 - FIRST_CHOICE[:, None])

# What is added to a regimen: its codes of Comp. INI, Extra PI and Extra pk-En, then its share of the regimens with
# no anchor drug, with an NNRTI, with base DRV + FTC + TDF, and with base FTC + RTVB + TDF.
_ADDITIONS = np.array(
    [
        [3, 5, 0, 0.00, 0.97, 0.07, 0.00],  # nothing
        [0, 5, 0, 0.47, 0.02, 0.00, 0.00],  # DTG
        [1, 5, 0, 0.11, 0.01, 0.00, 0.00],  # RAL
        [2, 5, 1, 0.23, 0.00, 0.00, 0.00],  # EVG with a booster
        [3, 0, 0, 0.12, 0.00, 0.00, 0.15],  # DRV
        [3, 1, 0, 0.00, 0.00, 0.65, 0.00],  # RTVB
        [3, 2, 0, 0.03, 0.00, 0.00, 0.20],  # LPV
        [3, 3, 0, 0.00, 0.00, 0.28, 0.00],  # RTV
        [3, 4, 0, 0.04, 0.00, 0.00, 0.65],  # ATV
    ]
)
_KIND = np.array([[1, 1, 1, 0]] * 3 + [[2] * 4, [3] * 4, [1, 1, 1, 0]]).ravel()

# The chance of a viral load test, by whole months since the last one.
_TEST_DUE = np.array([0.03, 0.07, 0.30, 0.28, 0.28, 0.45])


def regimen_probs(regimens: np.ndarray, months: np.ndarray, load: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Given the current action id, the months on it, the charted viral load and whether that is new. (patients, 24)"""
    failing = tested & (load > FAILURE) & (months >= PATIENCE)
    switch = np.where(failing, SWITCH_ON_FAILURE, SWITCH_OTHERWISE)[:, None]
    return (1 - switch) * _STAY[regimens] + switch * _NEXT_CHOICE[regimens]


def additions(regimens: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """The codes of Comp. INI, Extra PI and Extra pk-En that go with newly begun regimens. (patients, 3)"""
    return _ADDITIONS[choose(_ADDITIONS[:, 3:].T[_KIND[regimens]], uniforms), :3]


def testing_chance(untested: np.ndarray, load: np.ndarray, lapsed: np.ndarray) -> np.ndarray:
    """Tests come every three to six months: sooner after a high result, and seldom while a patient stays away."""
    due = _TEST_DUE[np.minimum(untested, len(_TEST_DUE) - 1)] + 0.15 * (load > FAILURE)
    return np.where(lapsed, 0.4 * due, due)
