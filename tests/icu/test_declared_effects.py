"""The effects' arithmetic, on a patient whose natural course is fixed."""

import copy

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from healthgym_env import HealthGymError, load_task
from healthgym_env.simulation.effects import DeclaredEffects
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.patients import Patients


class Steady:
    """Always the same chart, under a clinician who always takes `usual`. Nothing is measured on the `skipped` steps."""

    def __init__(self, task, usual=0, skipped=(), **values):
        self.task, self.usual, self.skipped = load_task(task), usual, skipped
        self.chart = self.task.initial_chart.copy()
        self.chart[[self.task.index[name] for name in values]] = list(values.values())
        self.flags = [self.task.index[flag] for flag in self.task.flag_of.values()]

    def start(self, keys, charts=None):
        return self._at(keys, 0, 0, charts, np.zeros((1, len(self.chart)), dtype=np.float32))

    def advance(self, patients, actions, charts=None):
        return self._at(patients.keys, patients.steps[0] + 1, actions[0], charts, patients.hidden["log_odds"])

    def _at(self, keys, step, action, charts, log_odds):
        if charts is None:
            charts = self.chart[None].copy()
            charts[:, self.flags] = step not in self.skipped
            charts[:, self.task.places("action")] = self.task.action_values[action]
        probs = np.eye(self.task.action_count)[[self.usual]]
        return Patients(keys, np.array([step]), charts.copy(), np.array([False]), probs, {"log_odds": log_odds.copy()})


def course(inner, actions):
    simulator = DeclaredEffects(inner)
    rows = [simulator.start(patient_keys(0, np.arange(1)))]
    for action in actions:
        rows.append(simulator.advance(rows[-1], np.array([action])))
    return rows[1:]


def shown(inner, actions, name):
    return [patients.charts[0, inner.task.index[name]] for patients in course(inner, actions)]


def test_a_vasopressor_acts_for_one_step_with_diminishing_returns():
    assert shown(Steady("hypotension", MAP=60), [1, 2, 3, 0], "MAP") == [66, 72, 81, 60]


def test_withholding_the_hidden_clinician_s_dose_lowers_the_pressure():
    assert shown(Steady("hypotension", usual=2, MAP=70), [0, 2, 3], "MAP") == [58, 70, 79]


def test_a_bolus_wears_off():
    # 1,150 mL gives 5.15 mmHg, of which 40% is left each hour.
    assert shown(Steady("hypotension", MAP=60), [12, 0, 0, 0], "MAP") == [65, 62, 61, 60]


def test_the_other_pressures_move_in_proportion_and_all_stay_in_range():
    inner = Steady("hypotension", MAP=60, systolic_bp=90, diastolic_bp=45)
    assert (shown(inner, [2], "systolic_bp"), shown(inner, [2], "diastolic_bp")) == ([108], [54])
    dying = Steady("hypotension", usual=3, MAP=20, systolic_bp=22, diastolic_bp=19)
    assert [shown(dying, [0], name)[0] for name in ("systolic_bp", "MAP", "diastolic_bp")] == [20, 10, 5]


def test_an_unmeasured_value_repeats_what_was_shown():
    assert shown(Steady("hypotension", skipped=(2, 3), MAP=60), [3, 0, 1, 0], "MAP") == [81, 81, 81, 60]


def test_doses_and_totals_are_the_agent_s():
    inner = Steady("sepsis", usual=24, skipped=(1,), Output4H=100)
    assert shown(inner, [5, 0, 20], "Input4H") == [30, 0, 1100]
    assert shown(inner, [5, 0, 20], "InputTotal") == [30, 30, 1130]
    assert shown(inner, [5, 0, 20], "OutputTotal") == [100, 100, 200]


def test_harm_adds_up_from_too_little_and_from_too_much():
    def log_odds(inner, actions):
        return [row.hidden["natural log_odds"][0, inner.task.index["Died"]] for row in course(inner, actions)]

    # The natural patient is held at 65 mmHg by 0.14 mcg/kg/min and 350 mL, which are worth 9.44 and 1.4 mmHg.
    inner = Steady("sepsis", usual=17, MeanBP=65)
    assert log_odds(inner, [17, 17]) == [0, 0]
    no_doses = 0.02 - 0.01 * 0.14 / 0.15
    assert log_odds(inner, [0, 0]) == approx([no_doses, 2 * no_doses + 0.275 - 0.05])  # the second row is at 54 mmHg
    most = 0.069 + 0.128 - 0.01 * 0.14 / 0.15
    assert log_odds(inner, [24, 24]) == approx([most, 2 * most - 0.05])


def test_a_given_row_is_shown_as_it_is_and_no_argument_changes():
    inner = Steady("sepsis")
    simulator, (patients,) = DeclaredEffects(inner), course(inner, [24])
    before = copy.deepcopy(patients)
    np.testing.assert_array_equal(simulator.advance(patients, np.array([3]), before.charts).charts, before.charts)
    simulator.advance(patients, np.array([24]))
    np.testing.assert_equal((patients.charts, patients.hidden), (before.charts, before.hidden))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cause": "Dose"}, "no variable 'Dose'"),
        ({"cause": "HR"}, "must be an action"),
        ({"target": "GCS"}, "only observed numbers"),
        ({"target": "InputTotal"}, "only observed numbers"),
        ({"target": "Died"}, "do not apply to an outcome"),
        ({"target": "BE"}, "above 0"),
        ({"shifts": (0.0, 1.0)}, "equally long"),
        ({"at": (1.0, 1.0), "shifts": (0.0, 1.0)}, "must rise"),
        ({"carryover": 1.5}, "from 0 to 1"),
    ],
)
def test_a_faulty_effect_is_refused(change, message):
    task = load_task("sepsis")
    with pytest.raises(HealthGymError, match=message):
        replace(task, effects=(replace(task.effects[0], **change),)).__post_init__()


@pytest.mark.parametrize(("rising", "message"), [(("HR", "GCS"), "GCS"), (("SysBP", "DiaBP"), "must not fall")])
def test_a_faulty_order_of_readings_is_refused(rising, message):
    with pytest.raises(HealthGymError, match=message):
        replace(load_task("sepsis"), rising=rising).__post_init__()
