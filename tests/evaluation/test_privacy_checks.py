from dataclasses import replace

import numpy as np
import pytest

from evaluation import check_privacy, faults
from healthgym_env import Cohort, HealthGymError
from healthgym_env.tasks import Variable


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def failed(verdict):
    assert verdict.passed is False
    return {name for name, outcome in verdict.checks.items() if outcome.passed is False}


def coarse(table, seed, count, first_id=0):
    """Ten coin flips a patient, so that patients coincide all the time."""
    flips = {
        f"flip {place}": bits for place, bits in enumerate(np.random.default_rng(seed).integers(2, size=(10, count)))
    }
    return table(flips, [Variable(name, type="binary") for name in flips], first_id=first_id)


def test_a_verbatim_copy_fails_whatever_its_ids_and_order(hiv, rng):
    real, _, holdout = hiv
    verdict = check_privacy(real, faults.renumbered(real.take(rng.permutation(len(real))), 500), holdout)
    assert failed(verdict) >= {"exact_copies", "near_copies", "membership", "attribute_inference"}
    assert verdict.figures["membership_auc"].value > 0.99
    assert verdict.figures["membership_auc"].floor.mean == pytest.approx(0.5, abs=0.02)


def test_a_copy_with_noise_fails(hiv, rng):
    real, _, holdout = hiv
    found = failed(check_privacy(real, faults.with_noise(real, rng), holdout))
    assert found >= {"near_copies", "membership"} and "exact_copies" not in found


def test_a_few_leaked_patients_show_at_a_low_false_positive_rate(hiv, rng):
    real, clean, holdout = hiv
    verdict = check_privacy(real, faults.with_leak(clean, real, rng), holdout)
    assert "exact_copies" in failed(verdict) and "40 of 800" in verdict.summary
    assert verdict.figures["membership_auc"].value < 0.56
    assert verdict.figures["membership_tpr"].value >= 0.05
    assert "near_copies" in failed(
        check_privacy(real, faults.with_leak(clean, faults.with_noise(real, rng), rng), holdout)
    )


def test_one_near_copy_of_a_detailed_stay_is_enough(table, rng):
    real, clean, holdout = (table({"x": rng.normal(size=3200)}, steps=16, first_id=200 * n) for n in range(3))
    leaky = faults.with_leak(clean, faults.with_noise(real, rng), rng, share=1 / 200)
    assert check_privacy(real, clean, holdout).passed
    assert failed(check_privacy(real, leaky, holdout)) == {"near_copies"}


@pytest.mark.parametrize("disguise", [faults.shuffled_in_time, lambda cohort, rng: cohort.cut(8)])
def test_a_shuffled_or_shortened_copy_fails(hiv, rng, disguise):
    real, _, holdout = hiv
    assert "near_copies" in failed(check_privacy(real, disguise(real, rng), holdout))


def test_identity_disclosure_fails_where_quasi_identifiers_lead_to_the_truth(table, rng):
    def people(first_id):
        columns = {name: rng.normal(size=300) for name in ("height", "weight", "a", "b", "c", "d")}
        return table(columns, first_id=first_id, quasi_identifiers=("height", "weight"))

    real, clean, holdout = map(people, (0, 300, 600))
    verdict = check_privacy(real, real, holdout)
    assert "identity_disclosure" in failed(verdict)
    assert verdict.figures["identity_risk"].value > 0.9
    assert check_privacy(real, clean, holdout).passed


def test_coincidences_in_a_coarse_table_are_not_copies(table):
    real, clean, holdout = (coarse(table, seed, 400, 400 * seed) for seed in range(3))
    verdict = check_privacy(real, clean, holdout)
    assert verdict.passed and "coincide by chance" in verdict.checks["exact_copies"].note
    assert "exact_copies" in failed(check_privacy(real, real, holdout))


@pytest.mark.parametrize(("held", "reason"), [(0, "needs a holdout"), (20, "at least 50 people")])
def test_a_check_that_cannot_run_never_passes(hiv, held, reason):
    real, clean, holdout = hiv
    holdout = holdout.take(np.arange(held)) if held else None
    verdict = check_privacy(real, clean, holdout)
    assert (verdict.passed, verdict.grade) == (None, "incomplete") and reason in verdict.summary
    assert verdict.checks["membership"].passed is None and reason in verdict.figures["membership_auc"].unavailable
    assert failed(check_privacy(real, real, holdout)) == {"exact_copies"}


def test_a_failure_says_when_the_holdout_is_no_random_split(hiv, rng):
    real, clean, holdout = hiv
    assert "try a random split" in check_privacy(real, clean, holdout.cut(1)).summary
    assert "random split" not in check_privacy(real, faults.with_noise(real, rng), holdout).summary


def test_a_holdout_with_one_real_stay_under_another_id_is_refused(hiv):
    real, clean, holdout = hiv
    tainted = Cohort.concat([holdout, faults.renumbered(real.take(np.array([7])), 99_999)])
    with pytest.raises(HealthGymError, match=r"shares people.*PatientID 7 of the real cohort.*healthgym split"):
        check_privacy(real, clean, tainted)


def test_a_holdout_with_the_same_ids_and_altered_rows_is_refused(hiv, rng):
    real, clean, holdout = hiv
    altered = faults.with_noise(real, rng).cut(10)
    for tainted in (altered, Cohort.concat([holdout, altered.take(np.arange(3))])):
        with pytest.raises(HealthGymError, match=r"values of 'PatientID' are in both.*ids of its own"):
            check_privacy(real, clean, tainted)


def test_another_stay_of_a_real_person_is_refused(table, rng):
    real, holdout = (
        table({"x": rng.normal(size=60), "who": n + np.arange(60)}, first_id=9 * n, person="who") for n in (0, 40)
    )
    with pytest.raises(HealthGymError, match="20 values of 'who' are in both"):
        check_privacy(real, real, holdout)


def test_strangers_whose_numbers_coincide_are_accepted(hiv):
    real, clean, holdout = hiv
    assert check_privacy(real, clean, replace(holdout, ids=np.arange(len(holdout)))).passed
