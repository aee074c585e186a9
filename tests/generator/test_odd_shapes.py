"""Tables that lack a part which most have."""

import numpy as np
import pandas as pd
import pytest

import diffusion
from healthgym_env import read_cohort
from healthgym_env.tasks import Task, Variable

DOSE = {"range": (0.0, 9.0), "edges": (0.5,), "doses": (0.0, 5.0)}


def flat(frame, *variables):
    return read_cohort(frame, Task(name="t", variables=variables))


@pytest.mark.parametrize(
    "arm",
    [
        Variable("arm", "binary", "action"),
        Variable("arm", role="action", **DOSE),
        Variable("arm", "binary", "co-treatment"),
    ],
)
def test_with_one_row_a_patient_outcomes_follow_from_the_treatment(small, arm):
    rng = np.random.default_rng(0)
    treated, age = rng.integers(0, 2, 400), rng.normal(60, 10, 400).round()
    real = pd.DataFrame({"age": age, "arm": treated, "died": (rng.random(400) < 0.6 - 0.45 * treated).astype(int)})
    real["days"] = rng.normal(20 - 5 * treated, 3).round(1)
    others = Variable("age", role="static"), Variable("died", "binary", "outcome"), Variable("days", role="outcome")
    synthetic = diffusion.fit(flat(real, arm, *others), updates=30, **small).sample(8000).to_frame()

    def effects(table):
        return table[["died", "days"]].groupby(table["arm"] > 0).mean().diff().iloc[1]

    np.testing.assert_allclose(effects(synthetic), effects(real), rtol=0.12)


def test_a_table_of_outcomes_alone_keeps_their_association(small):
    rng = np.random.default_rng(0)
    days = rng.normal(20, 3, 300).round(1)
    real = pd.DataFrame({"days": days, "died": (days + rng.normal(0, 3, 300) < 20).astype(int)})
    cohort = flat(real, Variable("days", role="outcome"), Variable("died", "binary", "outcome"))
    synthetic = diffusion.fit(cohort, updates=20, **small).sample(5000).to_frame()
    assert synthetic["days"].corr(synthetic["died"]) == pytest.approx(real["days"].corr(real["died"]), abs=0.06)
