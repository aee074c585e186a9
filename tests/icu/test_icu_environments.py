"""The shipped models and their environments."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

import healthgym_env
from healthgym_env.policies import collect, rollout
from healthgym_env.simulation.noise import patient_keys

TASKS = {"hypotension": "MAP", "sepsis": "MeanBP"}
each_task = pytest.mark.parametrize("task", TASKS)


@each_task
def test_the_model_has_the_built_in_task_and_a_full_card(task):
    model = healthgym_env.load_model(task)
    assert model.task == healthgym_env.load_task(task)
    assert "ODbL" in model.card["licence"]
    assert model.card.keys() >= {"attribution", "sources", "command", "limits"}
    assert model.card["scores"]["privacy"]["Nearest-patient membership AUC"] <= 0.55


@each_task
def test_pressure_rises_with_each_sustained_level_and_stays_last_as_long(task):
    logs = [collect(level, task, 40) for level in range(healthgym_env.load_task(task).action_shape[1])]
    pressures = [log.column(TASKS[task]).mean() for log in logs]
    assert (np.diff(pressures) > 1).all()
    assert 5 < pressures[-1] - pressures[0] < 35
    assert all((log.lengths == logs[0].lengths).all() for log in logs)


@pytest.mark.parametrize(("task", "reward"), [("hypotension", "hypotension_dose_penalty"), ("sepsis", "sepsis")])
def test_titration_beats_never_and_the_maximum(task, reward):
    titration, never, maximum = (rollout(name, task, 500, reward=reward) for name in ("guideline", "never", "maximum"))
    assert (titration - never).low > 0
    assert (titration - maximum).low > 0


@each_task
def test_without_effects_the_clinician_gives_the_distribution_of_samples(task):
    sample, log = healthgym_env.load_cohort(task, 500, seed=1), collect("clinician", task, 500, seed=2, effects=False)

    def by_stay(cohort):
        columns = (cohort.column(TASKS[task]), *np.unravel_index(cohort.actions, cohort.task.action_shape))
        return cohort.lengths, *(np.add.reduceat(column, cohort.starts) / cohort.lengths for column in columns)

    assert all(ks_2samp(*pair).pvalue > 0.001 for pair in zip(by_stay(sample), by_stay(log), strict=True))


@each_task
def test_nothing_impossible_happens_in_samples_or_under_any_treatment(task):
    for cohort in (healthgym_env.load_cohort(task, 100), collect("random", task, 100)):
        later = cohort.steps[1:] > 0
        measured = np.all([cohort.measured(name) for name in cohort.task.rising], axis=0)
        assert (np.diff([cohort.column(name)[measured] for name in cohort.task.rising], axis=0) >= 0).all()
        for variable in cohort.task.declared:
            values = cohort.column(variable.name)
            assert variable.bounds[0] <= values.min() <= values.max() <= variable.bounds[1]
            if variable.total_of:
                amounts = cohort.column(variable.total_of) * cohort.measured(variable.total_of)
                np.testing.assert_allclose(np.diff(values)[later], amounts[1:][later], atol=1e-6)
            elif variable.carries:
                assert not np.diff(values)[later & ~cohort.measured(variable.name)[1:]].any()


@each_task
def test_the_clinician_s_probabilities_follow_from_the_shown_charts_alone(task):
    simulator = healthgym_env.load_model(task).simulator()
    patients = simulator.start(patient_keys(0, np.arange(50)))
    strangers = simulator.start(patient_keys(1, np.arange(50)), patients.charts)
    for actions in np.random.default_rng(0).integers(simulator.task.action_count, size=(12, 50)):
        patients = simulator.advance(patients, actions)
        strangers = simulator.advance(strangers, actions, patients.charts)
        np.testing.assert_allclose(patients.clinician_probs, strangers.clinician_probs, atol=1e-5)
