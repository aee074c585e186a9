"""A small cohort gets what regressions would give, and the network only where held-out people confirm it."""

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.linear_model import LinearRegression, LogisticRegression

import diffusion
from diffusion.stepwise.training import regression
from healthgym_env import draft_task, read_cohort

QUICK = {"width": 32, "memory": 8, "denoiser_width": 16, "calibration_rounds": 4, "progress": False}


def fitted(frame, time=None, **settings):
    return diffusion.fit(read_cohort(frame, draft_task(frame, id="id", time=time)), **QUICK | settings)


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    arm, age, before = rng.integers(0, 2, 150), rng.normal(size=150), rng.normal(size=150)
    after = 0.6 * before - 0.8 * arm + 0.3 * age + 0.6 * rng.normal(size=150)
    died = rng.random(150) < expit(1.2 * after + 0.5 * age)
    numbers = {"age": 60 + 10 * age, "before": 20 + 4 * before, "after": 20 + 4 * after}
    frame = pd.DataFrame({"id": range(150), "arm": arm, **numbers, "died": died.astype(int)}).round(1)
    model = fitted(frame, doubt=3)
    return frame, model, model.sample(20_000).to_frame()


def test_a_trial_of_150_people_keeps_its_regressions_and_its_spread(trial):
    real, _, synthetic = trial
    linear = [LinearRegression().fit(t[["arm", "age", "before"]], t["after"]).coef_ for t in (real, synthetic)]
    np.testing.assert_allclose(*linear, rtol=0.15)
    logistic = [LogisticRegression(C=1e6).fit(t[["after"]], t["died"]).coef_ for t in (real, synthetic)]
    np.testing.assert_allclose(*logistic, rtol=0.15)
    widths = [t[["age", "before", "after"]].quantile([0.05, 0.95]).diff().iloc[1] for t in (real, synthetic)]
    np.testing.assert_allclose(*widths, rtol=0.12)


def test_a_network_that_adds_nothing_is_left_out_of_the_file(trial):
    model = trial[1]
    assert model.card["stopped"] == "held-out people confirmed nothing beyond the regressions"
    assert not any(name.startswith("weights") for name in model.file.arrays)
    for graph in (onnx.load_model_from_string(content).graph for content in model.file.graphs.values()):
        assert "LSTM" not in {node.op_type for node in graph.node}
        assert not [weight.name for weight in graph.initializer if "hidden" in weight.name or "embed" in weight.name]
        assert {weight.name for weight in graph.initializer} <= {name for node in graph.node for name in node.input}


def test_the_network_adds_an_interaction_that_no_regression_has():
    rng = np.random.default_rng(0)
    sex, arm = rng.integers(0, 2, (2, 600))
    frame = pd.DataFrame({"id": range(600), "sex": sex, "arm": arm, "y": (2 * (sex == arm) + rng.normal(size=600))})

    def interaction(**settings):
        sample = fitted(frame.round(2), **settings).sample(5000).to_frame()
        return sample["y"].groupby(sample["sex"] == sample["arm"]).mean().diff().iloc[1]

    assert interaction() == pytest.approx(2, abs=0.35)
    assert interaction(epochs=0) == pytest.approx(0, abs=0.25)


def test_a_small_panel_keeps_its_dynamics_and_what_ends_a_stay():
    rng, rows = np.random.default_rng(1), []
    for person in range(200):
        arm, marker = person % 2, rng.normal()
        for visit in range(8):
            rows.append((person, visit, arm, round(10 + marker, 2)))
            if rng.random() < expit(-2.2 + marker):
                break
            marker = 0.7 * marker - 0.5 * arm + 0.7 * rng.normal()
    real = pd.DataFrame(rows, columns=["id", "visit", "arm", "marker"])

    def slopes(table):
        table = table.assign(following=table.groupby("id")["marker"].shift(-1))
        moves, at_risk = table.dropna(), table[table["visit"] < 7]
        dynamics = LinearRegression().fit(moves[["marker", "arm"]], moves["following"]).coef_
        hazard = LogisticRegression(C=1e6).fit(at_risk[["marker"]] - 10, at_risk["following"].isna()).coef_[0]
        return [*dynamics, *hazard]

    np.testing.assert_allclose(slopes(fitted(real, "visit").sample(8000).to_frame()), slopes(real), rtol=0.15)


def test_a_regression_on_some_of_the_rows_sees_stays_of_every_length(monkeypatch):
    monkeypatch.setattr(regression, "_MOST_CELLS", 400_000)
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 60, 1200)
    frame = pd.DataFrame({"id": np.arange(1200).repeat(lengths), "x": rng.normal(size=lengths.sum()).round(1)})
    model = fitted(frame.assign(t=frame.groupby("id").cumcount()), "t", epochs=0, calibration_rounds=0)
    assert ks_2samp(model.sample(2000).lengths, lengths).statistic < 0.15
