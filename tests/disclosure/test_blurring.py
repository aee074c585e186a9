import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from healthgym_env.disclosure import common_values
from healthgym_env.disclosure.blurring import blur, is_multiple, recording_grid
from healthgym_env.disclosure.ranges import safe_range

SHAPES = {
    "normal": lambda z: (70 + 12 * z).round(1),
    "log-normal": lambda z: np.exp(0.7 * z),
    "uniform": stats.norm.cdf,
    "count": lambda z: np.floor(np.exp(1.2 + 0.9 * z)),
    "bounded": lambda z: np.minimum((90 + 9 * z).round(), 100),
    "zero-inflated": lambda z: 10 * np.maximum(z, 0),
    "signed": lambda z: (5 * z).round(2),
    "two clusters": lambda z: z.round(1) + 40 * (z > 0.5),
}
OPEN = (-np.inf, np.inf)
columns = st.tuples(st.sampled_from(list(SHAPES)), st.integers(10, 150), st.integers(1, 6), st.integers(0, 1000))


def simulate(shape, count, rows, seed):
    rng, people = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    return SHAPES[shape](0.8 * rng.normal(size=count)[people] + 0.6 * rng.normal(size=len(people))), people


def as_drafted(values, people):
    return blur(values, people, safe_range(values, people), recording_grid(values))


def spread_kept(values, people):
    real, blurred = (np.ptp(np.quantile(side, [0.05, 0.95])) for side in (values, as_drafted(values, people)))
    return blurred / real


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("count", "rows"), [(50, 1), (50, 4), (100, 1), (300, 3), (3000, 1)])
def test_the_spread_is_kept(shape, count, rows):
    kept = np.array([spread_kept(*simulate(shape, count, rows, seed)) for seed in range(10)])
    assert np.median(kept) == pytest.approx(1, abs=0.1)
    # Up to 100 people, a percentile is one of the top five's own values, which blurring must not follow exactly.
    assert ((kept < 0.8) | (kept > 1.25)).sum() <= (count * rows <= 100)


@pytest.mark.skipif("HEALTHGYM_OPEN_DATA" not in os.environ, reason="needs the open data")
@pytest.mark.parametrize("name", ["btheb", "cgd", "epil", "pbcseq", "respiratory"])
def test_the_spread_of_small_trials_is_kept(name):
    table = pd.read_csv(Path(os.environ["HEALTHGYM_OPEN_DATA"]) / "cohorts" / f"{name}.csv")
    for column in table.select_dtypes("number").drop(columns="id"):
        if (known := table.dropna(subset=column))[column].nunique() > 2:
            assert 0.8 <= spread_kept(known[column].to_numpy(float), pd.factorize(known["id"])[0]) <= 1.25, column


def test_a_hand_worked_column():
    """0 to 29 make three groups, whose outer means are 4.8 and 24.2 with the two extremes at each end moved in."""
    values = np.arange(30.0) - 10
    blurred = blur(values, np.arange(30), OPEN, 0.001) + 10
    assert blurred[14] + blurred[15] == pytest.approx(29)
    assert blurred[4] < 4.8 < blurred[5]
    assert blurred[24] < 24.2 < blurred[25]
    assert 24.2 + 9.7 / 2 < blurred[29] < 24.2 + 9.7


@given(columns)
def test_order_common_values_grid_and_range_are_kept(column):
    values, people = simulate(*column)
    blurred, (low, high) = as_drafted(values, people), safe_range(values, people)
    is_common = np.isin(values, common_values(values, people))
    assert (np.diff(blurred[np.argsort(values)]) >= 0).all()
    assert (blurred[is_common] == values[is_common]).all()
    assert is_multiple(blurred[(blurred > low) & (blurred < high)], recording_grid(values)).all()
    assert low <= blurred.min() <= blurred.max() <= high
    assert low >= 0 or values.min() < 0
    assert low > 0 or values.min() <= 0


@pytest.mark.parametrize("shape", ["log-normal", "uniform", "signed"])
def test_ranks_are_kept(shape):
    values, people = simulate(shape, 60, 2, 0)
    assert stats.spearmanr(values, as_drafted(values, people)).statistic > 0.999


@given(columns, st.sampled_from([-1, 1]), st.floats(0.01, 1e9), st.floats(0.01, 1e9))
def test_how_extreme_the_two_most_extreme_people_are_changes_nothing(column, side, further, further_still):
    values, people = simulate(*column)
    beyond = 2 * np.abs(values).max() + 1

    def stored(first, second):
        changed = np.r_[values, side * first, side * second]
        owners = np.r_[people, people.max() + 1, people.max() + 2]
        return safe_range(changed, owners), recording_grid(changed), as_drafted(changed, owners).tolist()

    assert stored(beyond + further, beyond + further + further_still) == stored(beyond, beyond + 1)


def test_nobody_in_a_tail_keeps_their_own_value():
    values, people = simulate("log-normal", 80, 1, 0)
    assert not np.isclose(blur(values, people, OPEN, 1e-9)[:, None], values, rtol=1e-6, atol=0).any()


def test_a_person_with_many_rows_weighs_as_one():
    """Their value lies in the top ten's mean; moving it by 1 moves that by 0.1, and the tail's end by twice that."""
    people = np.r_[np.arange(100), np.full(900, 94)]
    values = 2.0 * people + 1e-4 * np.arange(1000) * (people == 94)
    moved = blur(values + (people == 94), people, OPEN, 1e-6) - blur(values, people, OPEN, 1e-6)
    assert 0 < np.abs(moved).max() <= 0.2


def test_under_ten_people_leave_only_their_order():
    people = np.arange(8) // 2
    assert blur(np.arange(8.0) ** 3, people, (0, 16), 1).tolist() == [1, 3, 5, 7, 9, 11, 13, 15]


@pytest.mark.parametrize("far", [1, 2, 3, 6, 9, 10, 14, 25, 200])
@pytest.mark.parametrize("width", [0, 3])
@pytest.mark.parametrize("side", [-1, 1])
def test_an_empty_stretch_stays_empty(far, width, side):
    rng = np.random.default_rng(far)
    ages = np.r_[stats.truncnorm(-3, 1.5, 66, 16).rvs(300, rng), 300 + rng.uniform(0, width, far)].round(2).repeat(3)
    people = np.arange(len(ages)) // 3
    for bounds in (safe_range(side * ages, people), (-1000, 1000)):
        blurred = side * blur(side * ages, people, bounds, 0.01)
        assert not ((blurred > 95) & (blurred < 295)).any()
        assert (blurred > 295).sum() == 3 * far * (far >= 10)


def test_several_stretches_stay_empty():
    rng = np.random.default_rng(0)
    values = np.r_[np.zeros(200), rng.uniform(50, 60, 40), rng.uniform(120, 121, 4), rng.uniform(500, 520, 15)]
    blurred = as_drafted(values, np.arange(len(values)))
    assert np.histogram(blurred, [0, 1e-9, 47, 63, 493, 527])[0].tolist() == [200, 0, 44, 0, 15]


@given(columns, st.sampled_from([1e-12, 1e-6, 1e-3, 1e6, 1e15]))
def test_no_result_depends_on_the_unit(column, unit):
    values, people = simulate(*column)
    assert recording_grid(values * unit) / unit == pytest.approx(recording_grid(values))
    assert np.array(safe_range(values * unit, people)) / unit == pytest.approx(safe_range(values, people))
    np.testing.assert_allclose(as_drafted(values * unit, people) / unit, as_drafted(values, people), atol=1e-9)


def test_a_unit_need_not_be_a_power_of_ten():
    inches, people = simulate("normal", 70, 2, 0)
    np.testing.assert_allclose(blur(inches * 2.54, people, OPEN, 0.254), blur(inches, people, OPEN, 0.1) * 2.54)


def test_the_grid_resolves_a_narrow_spread_far_from_zero():
    assert recording_grid(np.random.default_rng(0).uniform(1e6, 1e6 + 5, 100)) == pytest.approx(0.001)


@pytest.mark.parametrize("typos", [[], [630], [630, 64]])
def test_a_range_stops_at_a_limit_that_many_sit_on(typos):
    scores = np.r_[np.random.default_rng(0).normal(30, 25, 200).round().clip(3, 63), typos]
    assert safe_range(scores, np.arange(len(scores))) == (3, 63)


def test_a_range_covers_nearly_everyone_in_a_small_cohort():
    """From the lowest to the highest of 50 people would cover 96% of new ones."""
    samples = [simulate("normal", 50, 1, seed) for seed in range(20)]
    assert np.mean([values == values.clip(*safe_range(values, people)) for values, people in samples]) > 0.95
