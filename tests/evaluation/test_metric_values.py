"""Each metric against SciPy, scikit-learn, a closed form or a case worked by hand."""

import tracemalloc
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import signal, spatial, stats
from sklearn.metrics import roc_auc_score, roc_curve

from evaluation import METRICS, Unavailable, find_metric, measure, measure_all, page_test
from evaluation.columns import tail_bounds
from evaluation.metrics import CHECKS, hierarchical, joint
from evaluation.metrics.correlations import static_taus
from evaluation.metrics.detection import auc, stay_detector
from evaluation.neighbours import nearest
from evaluation.privacy.checks import true_positive_rate
from healthgym_env import Cohort, HealthGymError, load_cohort
from healthgym_env.offline import transitions
from healthgym_env.tasks import Variable

LETTER = Variable("letter", type="categorical", labels=("a", "b", "c", "d"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def letters(*counts):
    return {"letter": np.repeat(list("abcd"), counts)}


def means_of(check, pair):
    contrast = CHECKS[check].contrast(pair)
    return {label.text: means for label, *means in zip(contrast.labels, *contrast.means(), strict=True)}


def test_ks_matches_scipy_with_ties_and_leaves_out_filled_cells(table, rng):
    x, y, u, v = (rng.normal(shift, 1, 600).round(1) for shift in (0, 0.3, 0, 0))
    x[rng.random(600) < 0.4] = np.nan
    expected = [stats.ks_2samp(x[~np.isnan(x)], y).statistic, stats.ks_2samp(u, v).statistic]
    found = measure_all(["ks", "ks_max"], table({"x": x, "u": u}, steps=3), table({"x": y, "u": v}, steps=3))
    expected.append(np.isnan(x).mean())  # the flag that says where x is blank
    assert found == pytest.approx({"ks": np.mean(expected), "ks_max": max(expected)})


def test_single_precision_files_tie_with_double_ones(table, rng):
    x = rng.normal(size=300).round(1)
    real = table({"x": x})
    assert measure("ks", real, replace(real, values=real.values.astype(np.float32).astype(float))) == 0


def test_kl_coverage_and_wasserstein_of_levels_by_hand(table):
    real, other = table(letters(50, 30, 20, 0), [LETTER]), table(letters(20, 80, 0, 0), [LETTER])
    kl = stats.entropy([20.5, 80.5, 0.5, 0.5], [50.5, 30.5, 20.5, 0.5])
    found = measure_all(["kl", "coverage", "wasserstein"], real, other)
    assert found == pytest.approx({"kl": kl, "coverage": 2 / 3, "wasserstein": 0.5})


def test_kl_and_wasserstein_of_numbers_match_scipy_within_the_tail_bounds(table, rng):
    x, y = (rng.normal(shift, 1, 500).astype(np.float32).astype(float) for shift in (0, 0.5))
    low, high = np.sort(x)[[9, -10]]
    real, other = (np.histogram(side.clip(low, high), 20, (low, high))[0] + 0.5 for side in (x, y))
    moved = stats.wasserstein_distance(x.clip(low, high), y.clip(low, high)) / (high - low)
    found = measure_all(["kl", "wasserstein"], table({"x": x}), table({"x": y}))
    assert found == pytest.approx({"kl": stats.entropy(other, real), "wasserstein": moved})


def test_tail_bounds_count_people_and_not_rows():
    people = np.repeat(np.arange(30), 20)
    assert tail_bounds(people * 1.0, people) == (9, 20)
    assert tail_bounds(people[:380] * 1.0, people[:380]) == (0, 0)


def test_hierarchical_tests_match_scipy(rng):
    real, other = rng.normal(size=(20, 32)).round(1), rng.normal(0.4, 1.3, (20, 32)).round(1)
    assert hierarchical.ks_p(real, other) == pytest.approx(stats.ks_2samp(real, other, axis=1).pvalue)
    assert hierarchical.t_p(real, other) == pytest.approx(stats.ttest_ind(real, other, axis=1).pvalue)
    assert hierarchical.t_p(real, other) == pytest.approx(stats.f_oneway(real, other, axis=1).pvalue)
    below = stats.f.cdf(real.var(axis=1) / other.var(axis=1), 31, 31)
    assert hierarchical.variance_p(real, other) == pytest.approx(2 * np.minimum(below, 1 - below))


def test_hierarchical_tests_tell_a_shift_from_a_spread(table, pair_of, rng):
    real = table({name: rng.normal(size=3000) for name in ("same", "shifted", "wider")})
    other = table({"same": rng.normal(size=3000), "shifted": rng.normal(2, 1, 3000), "wider": rng.normal(0, 3, 3000)})
    shares = hierarchical.pass_shares(pair_of(real, other))
    assert shares["t"] == pytest.approx({"same": 0.95, "shifted": 0, "wider": 0.95}, abs=0.06)
    assert shares["f"] == pytest.approx({"same": 0.95, "shifted": 0.95, "wider": 0}, abs=0.06)
    assert shares["range"] == pytest.approx({"same": 0.94, "shifted": 0.5, "wider": 0.49}, abs=0.04)
    assert measure("t_test", real, other) == pytest.approx(2 / 3)


@pytest.mark.parametrize(("rows", "tolerance"), [(300, 1e-5), (5000, 0.008)])
def test_static_tau_matches_scipy(table, pair_of, rng, rows, tolerance):
    x = rng.normal(size=rows).round(1)
    y = (x + rng.normal(size=rows)).round()
    real, other = table({"x": x, "y": y}), table({"x": x, "y": -y})
    tau = stats.kendalltau(x, y).statistic
    assert static_taus(pair_of(real, other))[0][0, 1] == pytest.approx(tau, abs=tolerance)
    assert measure("static_correlations", real, other) == pytest.approx(2 * tau, abs=2 * tolerance)


def test_trend_and_cycle_taus_match_scipy(table, pair_of, rng):
    x = rng.normal(size=(40, 12)).cumsum(axis=1)
    y = x + rng.normal(size=(40, 12)).cumsum(axis=1)
    y[:5] = 3.3  # a constant series has no correlation
    cohort = table({"x": x.ravel(), "y": y.ravel()}, steps=12)
    cycles = [(signal.detrend(a), signal.detrend(b)) for a, b in zip(x[5:], y[5:], strict=True)]
    trends = [(a - c, b - d) for a, b, (c, d) in zip(x[5:], y[5:], cycles, strict=True)]
    for check, series in (("trend_correlations", trends), ("cycle_correlations", cycles)):
        [(found, _)] = means_of(check, pair_of(cohort, cohort)).values()
        assert found == pytest.approx(np.mean([stats.kendalltau(*both).statistic for both in series]), abs=1e-5)


def test_rank_covariance_is_spearman_and_a_link_is_the_multiple_correlation(table, pair_of, rng):
    x, y = rng.normal(size=(2, 1000))
    columns = {"x": x, "y": y, "z": x + y + rng.normal(size=1000)}
    pair = pair_of(table(columns), table(columns))
    for a, b in combinations(columns, 2):
        expected = stats.spearmanr(columns[a], columns[b]).statistic
        assert means_of("pairs", pair)[f"{a} and {b}, rank covariance"][0] == pytest.approx(expected, abs=1e-3)
    precision = np.linalg.inv(stats.spearmanr(np.column_stack(list(columns.values()))).statistic)
    links = [real for real, _ in means_of("links", pair).values()]
    assert links == pytest.approx(np.sqrt(1 - 1 / np.diag(precision)), abs=1e-3)


def test_hellinger_matches_the_closed_form_for_normals(table, rng):
    x, y, u, v = rng.normal(size=(4, 20_000))
    shifted = np.sqrt(1 - np.exp(-(0.5**2) / 8))
    assert measure("hellinger", table({"x": x}), table({"x": y + 0.5})) == pytest.approx(shifted, abs=0.01)
    rho = 0.6
    correlated = np.sqrt(1 - (1 - rho**2) ** 0.25 / (1 - rho**2 / 4) ** 0.5)
    found = measure("hellinger", table({"x": x, "y": y}), table({"x": u, "y": rho * u + 0.8 * v}))
    assert found == pytest.approx(correlated, abs=0.01)


def test_mmd_by_hand():
    # The distances are 1, 1, 2, 3, 3 and 4, so the median is 2.5.
    k = {distance: np.exp(-(distance**2) / 12.5) for distance in (1, 2, 3, 4)}
    expected = 2 * k[1] - 2 * (k[3] + k[4] + k[2] + k[3]) / 4
    assert joint.squared_mmd(np.array([[0.0], [1.0]]), np.array([[3.0], [4.0]])) == pytest.approx(expected)


def test_joint_wasserstein_matches_scipy(table, pair_of, rng):
    real, other = (table({"x": rng.normal(shift, 1, 25), "y": rng.normal(size=25)}) for shift in (0, 1))
    expected = stats.wasserstein_distance_nd(*pair_of(real, other).vectors(25, ""))
    assert measure("joint_wasserstein", real, other) == pytest.approx(expected, rel=1e-5)


def test_cluster_measures_and_pmse_by_hand(table):
    """Each level is a cluster, and a parameter of the logit. Their real shares are 3/4, 1/4, 1/2 and 1/2."""
    real, other = table(letters(60, 20, 100, 20), [LETTER]), table(letters(20, 60, 100, 20), [LETTER])
    weighted = (80 + 80) / 400 / 16
    found = measure_all(["log_cluster", "cluster", "pmse", "pmse_ratio"], real, other)
    expected = {"log_cluster": np.log(2 / 16 / 4), "cluster": weighted, "pmse": weighted}
    assert found == pytest.approx(expected | {"pmse_ratio": weighted / (3 * 0.5**3 / 400)}, rel=2e-3)


def test_auc_and_true_positive_rate_match_scikit_learn(rng):
    members, outsiders = rng.normal(1, 1, 500), rng.normal(size=500)
    truth, scores = np.repeat([1, 0], 500), np.concatenate([members, outsiders])
    assert auc(members.round(), outsiders.round()) == pytest.approx(roc_auc_score(truth, scores.round()))
    false_rates, true_rates, _ = roc_curve(truth, scores, drop_intermediate=False)
    assert true_positive_rate(members, outsiders) == pytest.approx(true_rates[false_rates <= 0.01].max())


def test_detector_nears_the_best_auc_and_names_the_telling_feature(table, pair_of, rng):
    real, other = (table({"x": rng.normal(shift, 1, 3000), "noise": rng.normal(size=3000)}) for shift in (0, 1))
    detector = stay_detector(pair_of(real, other))
    assert detector.auc == pytest.approx(stats.norm.cdf(2**-0.5), abs=0.04)
    assert next(iter(detector.clues(rng))) == "x: value"


def test_the_transition_check_tests_the_auc_that_is_shown_when_stays_differ_in_length(hiv, pair_of):
    pair = pair_of(Cohort.concat([hiv[0].take(np.arange(100)).cut(3), hiv[2].take(np.arange(100))]), hiv[1].cut(8))
    [(real, other)] = means_of("transition_detector", pair).values()
    assert 0.5 + other - real == pytest.approx(METRICS["step_auc"](pair)[0])


def test_a_model_trained_on_reversed_labels_loses_all_its_skill(table, rng):
    died = Variable("died", type="binary", role="outcome")
    x = np.tile([-1, 1], 150) * rng.uniform(1, 2, 300)
    real, other = (table({"x": x, "died": (sign * x > 0) * 1}, [died]) for sign in (1, -1))
    found = measure_all(["auroc_difference", "auprc_difference", "outcome_loss"], real, other, holdout=real)
    worst_precision = np.mean(np.arange(1, 151) / np.arange(151, 301))
    assert found == pytest.approx({"auroc_difference": 1, "auprc_difference": 1 - worst_precision, "outcome_loss": 1})


def test_next_state_loss_is_the_persistence_that_was_lost(table, rng):
    level = rng.normal(size=1000)
    real, other = (table({"x": np.outer(level, signs).ravel()}, steps=5) for signs in ([1] * 5, [1, 1, -1, -1, 1]))
    assert measure("next_state_loss", real, other) == pytest.approx(1, abs=0.01)


def test_dynamics_by_hand(table, pair_of):
    variables = [Variable("drug", type="binary", role="action"), Variable("x", range=(0, 2), default=0.0)]
    real = table({"x": np.tile([1, np.nan, 3, np.nan], 30), "drug": np.tile([0, 1, 0, 1], 30)}, variables, steps=4)
    other = table({"x": np.tile([1, 2, 1, np.nan], 30), "drug": np.tile([0, 0, 1, 1], 30)}, variables, steps=4)
    pair = pair_of(real, other)
    assert means_of("switches", pair)["drug, share of steps with a switch"] == pytest.approx([1, 1 / 3])
    assert means_of("measurements", pair)["x (measured), share of rows"] == pytest.approx([1 / 2, 3 / 4])
    assert means_of("measurements", pair)["x (measured), share of rows after a reading"] == pytest.approx([0, 2 / 3])
    assert means_of("autocorrelation", pair)["drug, autocorrelation at lag 1"] == pytest.approx([-3 / 4, 1 / 4])
    assert means_of("course", pair)["drug, mean rank at a stay's middle"] == pytest.approx([3 / 4, 1 / 4])
    assert measure("impossible", other, real) == 1 / 4
    assert measure("stay_length", real, real.cut(2)) == pytest.approx(3 / 5)  # three percentiles are 2, and two are 4


def test_a_value_that_changes_unrecorded_is_impossible(hiv):
    real = hiv[0]
    values = real.values.copy()
    row = np.flatnonzero(~real.measured("VL") & (real.steps == 19))[0]
    values[row, real.task.index["VL"]] += 1
    assert measure("impossible", real, real) == 0
    assert measure("impossible", real, replace(real, values=values)) == pytest.approx(1 / len(values))


def test_mean_return_uses_the_tasks_reward(hiv):
    real, other = (transitions(cohort).returns() for cohort in hiv[:2])
    expected = abs(np.diff([side.clip(*np.sort(real)[[9, -10]]).mean() for side in (real, other)])[0])
    assert measure("mean_return", *hiv[:2]) == pytest.approx(expected, abs=1e-3)


def test_the_papers_privacy_figures_by_hand(table):
    real, other = (table(letters(*n), [LETTER], quasi_identifiers=("letter",)) for n in [(50, 25, 25, 0), (2, 1, 0, 1)])
    assert measure("disclosure_risk", real, other) == pytest.approx((2 / 50 + 1 / 25 + 0) / 4)
    assert measure("disclosure_risk", real, real) == pytest.approx(0.03)  # a verbatim copy is within the limit of 0.09
    assert measure("copied_stays", real, other) == 0.75
    assert measure("minimum_distance", real, table(letters(0, 0, 0, 5), [LETTER])) == pytest.approx(2**0.5)


def test_nearest_matches_scipy_across_blocks_and_skips_the_same_person(rng):
    points = rng.normal(size=(4500, 5)).astype(np.float32)
    people = np.arange(4500) // 2
    distances = spatial.distance.cdist(points[:600], points)
    distances[people[:600, None] == people] = np.inf
    found, places = nearest(points[:600], points, (people[:600], people), count=2)
    assert found == pytest.approx(np.sort(np.partition(distances, 2)[:, :2]), abs=1e-5)
    assert (places[:, 0] == distances.argmin(axis=1)).all()


def test_nearest_needs_little_memory_on_33_000_rows(rng):
    points = rng.normal(size=(33_000, 3)).astype(np.float32)
    tracemalloc.start()
    distances, _ = nearest(points, points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and distances.max() < 0.01


def test_page_test_gives_the_slides_value():
    scores = [[1, 2, 3]] * 14 + [[3, 2, 1]] * 2 + [[1, 3, 2], [2, 3, 1]] * 7
    result = page_test(scores)
    assert result.statistic == 384
    assert round(result.pvalue, 5) == 0.00104
    with pytest.raises(HealthGymError, match="at least 3 generators"):
        page_test([[1, 2], [1, 2]])


def test_metrics_are_averaged_over_copies_and_looked_up_by_name(table):
    real, near, far = (table(letters(*n), [LETTER]) for n in [(50, 50, 0, 0), (40, 60, 0, 0), (20, 80, 0, 0)])
    assert measure("wasserstein", real, [near, far]) == pytest.approx(0.2)
    assert measure_all(["step_auc"], real, near) == {"step_auc": None}
    with pytest.raises(Unavailable, match="one row a patient"):
        measure("step_auc", real, near)
    with pytest.raises(HealthGymError, match=r"no metric named 'helinger'.*hellinger"):
        find_metric("helinger")
    assert all(metric.about for metric in METRICS.values())


def test_an_unrecorded_amount_may_be_none_but_not_another_amount():
    carried = load_cohort("hypotension", 30)
    unrecorded = ~carried.measured("urine")

    def with_urine(amounts):
        values = carried.values.copy()
        values[unrecorded, carried.task.index["urine"]] = amounts
        return replace(carried, values=values)

    none, invented = with_urine(0), with_urine(1000.5 + np.arange(unrecorded.sum()))
    assert measure("impossible", carried, none) == 0
    assert measure("impossible", none, invented) == pytest.approx((unrecorded & (carried.steps > 0)).mean())
