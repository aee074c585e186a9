import gymnasium as gym
import numpy as np
import pytest

import healthgym_env  # noqa: F401
from healthgym_env.models import Model, ModelFile
from healthgym_env.simulation.hiv_reference import reference_cohort
from healthgym_env.simulation.noise import patient_keys, uniform
from healthgym_env.simulation.patients import Patients
from healthgym_env.simulation.recording import record
from healthgym_env.simulation.starting import start_subgroup
from healthgym_env.tasks import parse_task

TOY = """
name = "toy"
id = "id"
time = "t"
horizon = 6
early_end = "{early_end}"
variables = [
  {{ name = "age", role = "static", range = [0, 100] }},
  {{ name = "sex", role = "static", type = "binary", labels = ["m", "f"] }},
  {{ name = "level", range = [0, 20] }},
  {{ name = "dose", role = "action", type = "categorical", codes = [0, 1, 2], blank = "default" }},
  {{ name = "died", role = "outcome", type = "binary" }},
]
"""


class Toy:
    """Age is uniform on 0 to 80, P(female) = age / 80, and the level adds up the doses. Any row is last 1 time in 4."""

    def __init__(self, task):
        self.task = task

    def start(self, keys, charts=None):
        steps = np.zeros(len(keys), dtype=np.int64)
        if charts is None:
            age, sex = uniform(keys, steps, 2, 1).T
            charts = np.tile(self.task.initial_chart, (len(keys), 1))
            charts[:, :3] = np.transpose([80 * age, sex < age, steps])
            charts[:, [self.task.index[f"{name} (measured)"] for name in ("age", "sex", "level")]] = 1
        return self._patients(keys, steps, charts.copy(), np.zeros(len(keys)))

    def advance(self, patients, actions, charts=None):
        if charts is None:
            charts = patients.charts.copy()
            charts[:, 2] += actions
            charts[:, 3], charts[:, self.task.index["dose (measured)"]] = actions, 1
        return self._patients(patients.keys, patients.steps + 1, charts.copy(), patients.hidden["given"] + actions)

    def _patients(self, keys, steps, charts, given):
        last = (uniform(keys, steps, 1)[:, 0] < 0.25) | (steps >= self.task.horizon - 1)
        charts[:, 4], charts[:, self.task.index["died (measured)"]] = last & (charts[:, 2] > 3), last
        return Patients(keys, steps, charts, last, np.tile([0.6, 0.39, 0.01], (len(keys), 1)), {"given": given})


class ToyModel(Model):
    def simulator(self, effects=True):
        return Toy(self.task)

    def _batches(self, patients, seed, static):
        simulator = self.simulator()
        yield record(simulator, start_subgroup(simulator, patient_keys(seed, np.arange(patients)), static), "toy")


def level_reward(row, action, next_row, done):
    return next_row["level"] - 10 * done * next_row["died"]


@pytest.fixture(scope="session")
def toy_model():
    return lambda early_end="outcome": ToyModel(
        ModelFile(parse_task(TOY.format(early_end=early_end), ""), "toy", {}, {})
    )


@pytest.fixture
def toy(toy_model):
    """Makes a toy environment: `toy()`, `toy(num_envs=8)`, `toy(kind="-Replay")`."""

    def make(num_envs=None, kind="", early_end="outcome", **settings):
        settings = {"model": toy_model(early_end), "reward": level_reward} | settings
        env_id = f"HealthGym-Custom{kind}-v0"
        return gym.make(env_id, **settings) if num_envs is None else gym.make_vec(env_id, num_envs, **settings)

    return make


@pytest.fixture(scope="session")
def hiv_cohort():
    return reference_cohort(1500, seed=0)
