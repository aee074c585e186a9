import copy
import runpy
from pathlib import Path

import numpy as np
import pytest

import healthgym_env
from healthgym_env.policies.rules import Switching
from healthgym_env.simulation.hiv_reference import ReferenceSimulator, drugs, reference_cohort
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.starting import start_from

FIT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "hiv_fit.py"))


def test_shares_lie_within_the_reading_error_of_the_published_ones():
    rows = [row for row in FIT["cohort_rows"](1500) if "%" in row[0]]
    assert len(rows) == 11
    for what, published, found, _ in rows:
        assert found == pytest.approx(published, abs=5), what


def test_the_course_of_therapy_follows_the_trials():
    for what, published, found, _ in FIT["course_rows"](500):
        assert found == pytest.approx(published, **({"abs": 0.2} if "VL" in what else {"rel": 0.25})), what


def test_results_are_recorded_as_labs_do_and_carried_forward_exactly(hiv_cohort):
    for name, decimals in (("VL", 0), ("CD4", 0), ("Rel CD4", 1)):
        values, (low, high) = hiv_cohort.column(name), hiv_cohort.task.variable(name).bounds
        np.testing.assert_array_equal(values, values.round(decimals))
        assert low <= values.min() <= values.max() <= high
        unmeasured = np.flatnonzero(~hiv_cohort.measured(name))
        assert hiv_cohort.steps[unmeasured].min() > 0
        np.testing.assert_array_equal(values[unmeasured], values[unmeasured - 1])


def test_a_cohort_survives_its_table(hiv_cohort):
    cohort = hiv_cohort.take(np.arange(20))
    np.testing.assert_array_equal(healthgym_env.read_cohort(cohort.to_frame(), "hiv").values, cohort.values)


def test_a_patient_depends_on_the_seed_and_their_place_alone(hiv_cohort):
    np.testing.assert_array_equal(reference_cohort(3, seed=0).values, hiv_cohort.values[:180])
    assert (reference_cohort(3, seed=1).values != hiv_cohort.values[:180]).any()


def test_the_clinician_uses_only_the_record_and_may_take_any_action():
    log = healthgym_env.collect("clinician", "HealthGym-HIV-Reference-v0", patients=200)
    assert log.action_probs.min() > 0
    simulator, charts = ReferenceSimulator(), log.charts()
    other_bodies = simulator.start(patient_keys(99, np.arange(200)), charts[log.starts])
    for rows in log.starts + np.arange(1, 60)[:, None]:
        other_bodies = simulator.advance(other_bodies, log.actions[rows - 1], charts[rows])
        np.testing.assert_allclose(other_bodies.clinician_probs, log.action_probs[rows], rtol=1e-6)


def test_a_given_history_sets_the_true_viral_load(hiv_cohort):
    stays = hiv_cohort.take(np.arange(100))
    early = type(stays)(stays.task, stays.values[stays.steps < 30], np.full(100, 30), stays.ids, "early")
    patients = start_from(ReferenceSimulator(), patient_keys(9, np.arange(100)), early)
    loads = np.where(early.measured("VL"), early.column("VL"), 0)[early.ends]
    assert (loads > 1000).any()
    assert patients.hidden["load"][loads > 1000] == pytest.approx(np.log10(loads[loads > 1000]), abs=0.2)


def test_advancing_changes_no_argument():
    simulator = ReferenceSimulator()
    patients = simulator.start(patient_keys(0, np.arange(50)))
    before = copy.deepcopy(patients)
    simulator.advance(patients, np.arange(50) % 24)
    np.testing.assert_equal((patients.charts, patients.hidden), (before.charts, before.hidden))


def test_inhibition_by_hand():
    potency = drugs.POTENCY[3, 1, 3, 5][None]  # DRV + FTC + TDF with EFV
    resistant = np.array([[family == "first NNRTI" for family in drugs.FAMILIES]])
    assert drugs.inhibition(potency, resistant & False) == pytest.approx(0.7 + 1.3 + 2.5 + 2.3 / 5)
    assert drugs.inhibition(potency, resistant) == pytest.approx(0.7 + 1.3 + 2.3 + 2.5 / 4 / 5)


def test_switching_beats_the_clinician_and_every_fixed_regimen():
    rule, *others = (
        healthgym_env.rollout(policy, "HealthGym-HIV-Reference-v0", patients=300)
        for policy in (Switching((11, 9, 15, 6), 200, 4), "clinician", *range(24))
    )
    assert min((rule - other).low for other in others) > 0
