from pathlib import Path

import numpy as np
import pytest

from healthgym_env import HealthGymError, collect, load_task, reference_policy, rollout
from healthgym_env.cohort import Cohort
from healthgym_env.policies import policy_probs, reference_names
from healthgym_env.tasks import BUILT_IN


def one_stay(task, **columns):
    task, rows = load_task(task), len(next(iter(columns.values())))
    values = np.tile(task.initial_chart, (rows, 1))
    for name, column in columns.items():
        values[:, task.index[name]] = column
    return Cohort(task, values, np.array([rows]), np.array([0]), "by hand")


def advice(stay):
    return policy_probs(reference_policy(stay.task, "guideline"), stay).argmax(axis=1)


def test_which_policies_a_task_has():
    assert reference_names("hiv") == ("random", "clinician", "guideline", "expert")
    assert reference_names("sepsis") == ("random", "clinician", "never", "maximum", "guideline", "expert")
    assert "expert" not in reference_names(Path(__file__).parents[2] / "examples/icu48.toml")
    with pytest.raises(HealthGymError, match="no reference policy 'never'"):
        reference_policy("hiv", "never")


def test_the_hiv_guideline_switches_only_on_a_new_high_result_after_six_months():
    load, tested = np.full(22, 5000), np.ones(22)
    tested[6], load[7] = 0, 200
    assert (
        advice(one_stay("hiv", **{"VL": load, "VL (M)": tested})).tolist() == [11] * 8 + [15] * 6 + [5] * 6 + [11] * 2
    )


def test_the_hypotension_guideline_titrates_from_the_previous_dose():
    stay = one_stay(
        "hypotension",
        MAP=[59, 59, 64, 65, 80, 81, 90],
        vasopressors=[4, 45, 13, 13, 13, 0, 0],
        fluid_boluses=[550, 0, 0, 0, 0, 0, 0],
    )
    fluid, vasopressor = np.divmod(advice(stay), 4)
    assert vasopressor.tolist() == [1, 2, 3, 2, 2, 1, 0]
    assert fluid.tolist() == [2, 0, 0, 0, 0, 0, 0]


def test_the_sepsis_guideline_resuscitates_early():
    assert (advice(one_stay("sepsis", MeanBP=[60, 68, 75, 60, 60])) // 5).tolist() == [4, 3, 2, 3, 3]


@pytest.mark.parametrize("task", ["hypotension", "sepsis"])
def test_never_gives_nothing_and_maximum_the_highest_doses(task):
    never, most = collect("never", task, patients=3), collect("maximum", task, patients=3)
    for variable in never.task.actions:
        assert not never.column(variable.name).any()
        assert (most.column(variable.name) == max(variable.doses)).all()


@pytest.mark.parametrize("task", BUILT_IN)
def test_the_expert_beats_the_clinician(task):
    assert (rollout("expert", task, patients=500) - rollout("clinician", task, patients=500)).low > 0
