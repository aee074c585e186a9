import gymnasium as gym
import numpy as np
import pytest

from healthgym_env.models import Model, ModelFile
from healthgym_env.simulation.noise import uniform
from healthgym_env.simulation.patients import Patients
from healthgym_env.tasks import parse_task

TASK = """
name = "toy"
id = "id"
time = "hour"
horizon = 5
early_end = "outcome"
observe_blanks = []

[[variables]]
name = "level"
range = [0, 10]

[[variables]]
name = "dose"
role = "action"
blank = "default"
range = [0, 2]
edges = [1, 2]
doses = [0, 1, 2]

[[variables]]
name = "Died"
type = "binary"
role = "outcome"

[[variables]]
name = "group"
type = "binary"
role = "static"
"""


class ToySimulator:
    """A level starts uniform on (0, 1) and rises by the dose. After each step half of the patients leave.

    Those who leave below 0.25 die. The clinician gives dose 0 or 1, at 3 to 1, never dose 2, and
    nothing on a last row.
    """

    task = parse_task(TASK, "toy")

    def start(self, keys, charts=None):
        steps = np.zeros(len(keys), dtype=int)
        if charts is None:
            level, group = uniform(keys, steps, 2).T
            charts = np.tile(self.task.initial_chart, (len(keys), 1))
            charts[:, 0], charts[:, 3], charts[:, 4:] = level, group < 0.5, 1
        return self._patients(keys, steps, charts.copy(), steps > 0)

    def advance(self, patients, actions, charts=None):
        steps = patients.steps + 1
        last = (uniform(patients.keys, steps, 1)[:, 0] < 0.5) | (steps >= 4)
        if charts is None:
            charts = patients.charts.copy()
            charts[:, 0] += actions
            charts[:, 1], charts[:, 2] = actions, last & (charts[:, 0] < 0.25)
        return self._patients(patients.keys, steps, charts.copy(), last)

    def _patients(self, keys, steps, charts, last):
        return Patients(keys.copy(), steps, charts, last, np.where(last[:, None], [1, 0, 0], [0.75, 0.25, 0]), {})


class ToyModel(Model):
    def _batches(self, patients, seed, static):
        raise NotImplementedError

    def simulator(self, effects=True):
        return ToySimulator()


@pytest.fixture
def toy_model():
    return ToyModel(ModelFile(ToySimulator.task, "toy", {}, {}))


@pytest.fixture
def toy(toy_model):
    """Makes the toy's environment, which pays the dose."""
    return lambda **settings: gym.make(
        "HealthGym-Custom-v0", model=toy_model, reward=lambda row, *_: row["dose"], **settings
    )
