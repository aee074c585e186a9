"""Every baseline on columns in an odd unit, with an empty stretch, or that never vary."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import diffusion
from healthgym_env import draft_task, read_cohort
from healthgym_env.tasks import Task, Variable

SMALL = {"unet": {"width": 8, "passes": 2}, "gan": {"width": 8}, "trees": {}, "bayes": {}}

pytestmark = pytest.mark.parametrize("kind", SMALL)


@cache
def table(stays=300, rows=3):
    rng = np.random.default_rng(0)
    age = rng.normal(66, 16, stays).clip(18)
    return pd.DataFrame(
        {
            "id": np.arange(stays).repeat(rows),
            "t": np.tile(range(rows), stays),
            "age": np.where(age >= 90, 300 + rng.uniform(0, 3, stays), age).round(2).repeat(rows),
            "level": rng.lognormal(2, 1, stays * rows),
        }
    )


def sample(kind, frame, task=None):
    cohort = read_cohort(frame, task or draft_task(frame, "id", "t"))
    return diffusion.fit(cohort, generator=kind, updates=8, progress=False, **SMALL[kind]).sample(500, seed=0)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_samples_do_not_depend_on_the_unit(kind, unit):
    usual, scaled = (sample(kind, table().assign(level=table()["level"] * u)).column("level") / u for u in (1, unit))
    assert len(np.unique(usual)) > 5
    assert np.isclose(scaled, usual, rtol=0.02).mean() > 0.98


def test_masked_ages_leave_their_gap_empty(kind):
    age = sample(kind, table()).column("age")
    assert not ((age > 95) & (age < 295)).any()


@pytest.mark.parametrize(
    "action",
    [
        Variable("drug", "binary", "action"),
        Variable("drug", "categorical", "action", codes=(0, 1, 2)),
        Variable("drug", role="action", range=(0, 9), edges=(0.5, 5), doses=(0, 1, 7)),
    ],
)
def test_an_action_that_never_varies_is_never_another(kind, action):
    task = Task(name="t", id="id", time="t", variables=(Variable("level"), action))
    assert (sample(kind, table().assign(drug=1), task).column("drug") == 1).all()
