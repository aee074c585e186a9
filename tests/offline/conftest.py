import numpy as np
import pytest

from healthgym_env.cohort import Cohort
from healthgym_env.filling import fill_gaps
from healthgym_env.tasks import parse_task

WARD = """
name = "ward"
id = "id"
time = "hour"
horizon = 4
early_end = "{early_end}"
observe_blanks = []

[[variables]]
name = "pressure"
range = [0, 100]

[[variables]]
name = "dose"
role = "action"
blank = "default"
range = [0, 10]
edges = [1, 2, 3, 4]
doses = [0, 1, 2, 3, 4]

[[variables]]
name = "died"
type = "binary"
role = "outcome"
"""


@pytest.fixture
def ward():
    """Stays of 4 (the horizon), 1, 3 and 2 rows, which use only actions 0, 2 and 3 of five."""

    def make(early_end="censored"):
        task = parse_task(WARD.format(early_end=early_end), "ward")
        values = np.full((10, len(task.columns)), np.nan)
        values[:, 0] = [10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
        values[:, 1] = [0, 2, 3, 0, 2, 3, 0, 2, 2, 3]
        values[:, 2] = [1, 1, 1, 1, 0, 1, 1, 1, 0, 0]
        lengths = np.array([4, 1, 3, 2])
        return Cohort(task, fill_gaps(task, values, lengths), lengths, np.array(["a", "b", "c", "d"]), "the ward")

    return make


@pytest.fixture
def ward_reward():
    return lambda row, action, next_row, done: next_row["pressure"] + row["dose"] / 10 - 1000 * next_row["died"] * done


@pytest.fixture
def scrambled():
    """A cohort of any task, with values drawn at random."""

    def make(task, lengths, seed=0):
        rng, lengths = np.random.default_rng(seed), np.array(lengths)
        values = np.full((lengths.sum(), len(task.columns)), np.nan)
        for variable in task.declared:
            count = len(lengths) if variable.role in ("static", "outcome") else len(values)
            drawn = rng.choice(variable.levels, count) if len(variable.levels) else rng.uniform(*variable.bounds, count)
            if variable.total_of is None:
                values[:, task.index[variable.name]] = drawn if count == len(values) else np.repeat(drawn, lengths)
        return Cohort(task, fill_gaps(task, values, lengths), lengths, np.arange(len(lengths)), "scrambled")

    return make
