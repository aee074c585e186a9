import numpy as np
import pandas as pd
import pytest

from evaluation.faults import renumbered
from evaluation.study import Study
from healthgym_env import read_cohort
from healthgym_env.simulation.hiv_reference import reference_cohort
from healthgym_env.tasks import Task, Variable


@pytest.fixture(scope="session")
def hiv():
    """Real, a second real sample and a holdout. The stays are cut short to keep the tests quick."""
    real, clean, holdout = (reference_cohort(count, seed).cut(20) for seed, count in enumerate((800, 800, 400)))
    return real, clean, renumbered(holdout, 10_000)


@pytest.fixture(scope="session")
def table():
    """Make a cohort from columns: flat, or with `steps` rows a stay. They are numbers unless `variables` has them."""

    def make(columns, variables=(), steps=None, first_id=0, **task):
        frame, given = pd.DataFrame(columns), {variable.name: variable for variable in variables}
        names = [name for name in frame if name != task.get("person")]
        listed = tuple(given.get(name, Variable(name, range=(-1e9, 1e9), default=0.0)) for name in names)
        rows = np.arange(len(frame))
        frame["id"], frame["t"] = first_id + rows // (steps or 1), rows % (steps or 1)
        time = "t" if steps else None
        return read_cohort(frame, Task(name="test", id="id", time=time, horizon=steps or 1, variables=listed, **task))

    return make


@pytest.fixture(scope="session")
def pair_of():
    return lambda real, other: next(Study(real, other).comparisons()).everyone
