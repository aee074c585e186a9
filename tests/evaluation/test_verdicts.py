"""Planted faults are caught and named, and real samples are left alone. benchmarks/report_faults.py has more."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from evaluation import evaluate, faults
from evaluation.encoding import Label
from evaluation.permutation import Contrast, significant_gaps
from evaluation.report.policy import outcome_of
from evaluation.samples import Sample
from healthgym_env.tasks import Variable


def assess(real, synthetic, holdout=None, **options):
    return evaluate(real, synthetic, holdout, **{"metrics": (), "agent": None} | options).synthetic[0]


def large(verdict, check):
    return [finding for finding in verdict.checks[check].findings if finding.large]


def test_a_second_real_sample_passes_everything(hiv):
    found = assess(*hiv)
    assert [verdict.grade for verdict in found.verdicts.values()] == ["indistinguishable"] * 2 + ["no leak found"]
    assert all(verdict.passed is True for verdict in found.verdicts.values())


def test_a_shuffled_column_is_named(hiv):
    fidelity = assess(hiv[0], faults.shuffled_across(hiv[1], ["CD4"], np.random.default_rng(0))).fidelity
    assert (fidelity.passed, fidelity.grade) == (False, "broken")
    assert "shuffled across patients" in fidelity.summary
    assert ("CD4",) in [finding.variables for finding in large(fidelity, "links")]


def test_shuffled_time_is_named(hiv):
    found = assess(hiv[0], faults.shuffled_in_time(hiv[1], np.random.default_rng(0)))
    assert large(found.fidelity, "autocorrelation") and large(found.fidelity, "impossible_values")
    assert large(found.fidelity, "transition_detector")
    assert "change" in next(iter(found.clues["transition_detector"]))
    assert "shuffled in time" in found.fidelity.summary and found.utility.passed is False


def test_a_dropped_minority_is_named(hiv):
    fidelity = assess(hiv[0], faults.without_group(hiv[1], "Ethnic", 1)).fidelity
    assert fidelity.passed is False
    assert "Ethnic = Asian" in fidelity.summary


def test_shuffled_actions_fail_utility(hiv):
    actions = [variable.name for variable in hiv[0].task.actions]
    utility = assess(hiv[0], faults.shuffled_across(hiv[1], actions, np.random.default_rng(0))).utility
    assert utility.passed is False
    assert large(utility, "switch_reasons")


def test_a_treatment_that_stops_working_fails_utility(table):
    def cohort(seed, effect):
        rng = np.random.default_rng(seed)
        drug, x = rng.integers(2, size=(300, 6)), rng.normal(size=(300, 6))
        x[:, 1:] += effect * drug[:, :-1]
        return table({"x": x.ravel(), "drug": drug.ravel()}, [Variable("drug", type="binary", role="action")], steps=6)

    assert large(assess(cohort(0, 1), cohort(1, 0)).utility, "treatment_response")[0].variables == ("x",)


@pytest.mark.parametrize(("shift", "passed", "grade"), [(0.12, True, "small gaps"), (0.6, False, "broken")])
def test_the_fidelity_verdict_is_graded(table, shift, passed, grade):
    x, y = np.random.default_rng(0).normal(size=(2, 6000))
    fidelity = assess(table({"x": x}), table({"x": y + shift})).fidelity
    assert (fidelity.passed, fidelity.grade) == (passed, grade)


@pytest.mark.parametrize(("spread", "passed"), [(0.01, False), (0.1, None)])
def test_differing_policies_fail_only_beyond_the_spread_of_the_half_samples(spread, passed):
    disagreement = {"synthetic": 0.3 + spread * np.tile([-1, 1], 5), "real": np.full(10, 0.1)}
    assert outcome_of(SimpleNamespace(passed=False, summary="", disagreement=disagreement)).passed is passed


def test_the_permutation_test_keeps_its_level_on_rare_skewed_features_of_repeated_people(table, pair_of):
    cohort = table({"x": np.zeros(240), "who": np.arange(240) // 3}, person="who")
    first, second = (Sample(pair_of(cohort, cohort).real.encoded, stays) for stays in np.split(np.arange(240), [48]))
    rng, labels, alarms = np.random.default_rng(0), [Label((), "")] * 8, 0
    for _ in range(150):
        values = (rng.lognormal(0, 2, (80, 8)) * (rng.random((80, 8)) < 0.2)).repeat(3, axis=0)
        alarms += bool(significant_gaps({"": Contrast(labels, values[:48], values[48:])}, first, second, 0.1, rng)[""])
    assert 6 <= alarms <= 25  # 15 are expected


def test_floors_and_intervals_come_from_people_and_not_rows(table):
    def figure(repeats, rows_are_people):
        x = np.random.default_rng(0).normal(size=(2, 200)).repeat(repeats, axis=1)
        who = np.arange(200 * repeats) // (1 if rows_are_people else repeats)
        real, other = (table({"x": side, "who": who}, person="who") for side in x)
        return assess(real, other, metrics=["ks"]).fidelity.figures["ks"]

    once, repeated, naive = figure(1, False), figure(9, False), figure(9, True)
    assert once.floor.mean == pytest.approx(0.8687 * np.sqrt(2 / 100), abs=0.025)  # Kolmogorov's mean
    assert repeated.floor == once.floor and repeated.estimate == once.estimate
    assert naive.floor.mean < once.floor.mean / 2
    assert once.floor.low < once.floor.mean < once.floor.high


def test_the_synthetic_cohort_is_cut_to_the_floors_size(table):
    x = np.random.default_rng(0).normal(size=5200)
    found = assess(table({"x": x[:200]}), table({"x": x[200:]}), metrics=["ks"])
    figure = found.fidelity.figures["ks"]
    assert found.compared == {"people": 200, "half": 100}
    assert figure.value < figure.estimate.mean == pytest.approx(figure.floor.mean, abs=0.035)


def test_cohorts_past_the_caps_are_sampled_but_searched_whole(hiv, monkeypatch):
    monkeypatch.setattr("evaluation.study.MAX_PEOPLE", 200)
    monkeypatch.setattr("evaluation.privacy.ASKED_MEMBERS", 60)
    real, clean, holdout = hiv
    values = clean.values.copy()
    values[-20:] = real.values[-20:]
    found = assess(real, replace(clean, values=values), holdout)
    assert found.compared == {"people": 200, "half": 100}
    assert "1 of 800" in found.privacy.summary
