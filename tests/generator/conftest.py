import numpy as np
import pandas as pd
import pytest
import torch

import diffusion
from diffusion.schema import Schema
from diffusion.stepwise.config import Config
from diffusion.stepwise.model.layers import initialise
from diffusion.stepwise.model.network import Network
from diffusion.stepwise.training.batches import Stays
from healthgym_env import read_cohort
from healthgym_env.tasks import parse_task

TASK = """
name = "ward"
id = "id"
time = "hour"
horizon = 12
early_end = "outcome"
variables = [
  { name = "age", role = "static", range = [0, 100000] },
  { name = "band", type = "categorical", role = "static", labels = ["usual", "common", "rare"] },
  { name = "pressure", range = [0, 100000], default = 70 },
  { name = "lab", range = [0, 100000], default = 1 },
  { name = "dose", role = "action", range = [0, 50], edges = [0.5, 10], doses = [0, 5, 15], blank = "default" },
  { name = "given", role = "co-treatment", range = [0, 500], total_of = "dose" },
  { name = "died", type = "binary", role = "outcome" },
]
"""
SMALL = {"width": 32, "memory": 8, "denoiser_width": 16, "passes": 2, "batch_rows": 512, "progress": False}
EXTREME = {"age": 98765.0, "pressure": 54321.0, "lab": 87654.3}


def make_frame(patients, seed):
    """A high dose raises the next pressure by 20; the lab is measured 3 hours in 10; the old die more often."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(4, 13, patients)
    stay = np.repeat(np.arange(patients), lengths)
    hour = np.concatenate([np.arange(length) for length in lengths])
    level = rng.integers(0, 3, len(stay))
    dose = np.choose(level, [0, rng.integers(1, 10, len(stay)), rng.integers(10, 21, len(stay))])
    age = rng.integers(30, 91, patients)
    lab = np.round(np.exp(rng.normal(0, 0.5, patients))[stay] + rng.uniform(0, 0.3, len(stay)), 1)
    columns = {
        "id": stay,
        "hour": hour,
        "age": age[stay].astype(float),
        "band": rng.choice(["usual", "common", "rare"], patients, p=[0.7, 0.29, 0.01])[stay],
        "pressure": np.round(rng.normal(70, 5, len(stay)) + 20 * (np.roll(level, 1) == 2) * (hour > 0)),
        "lab": np.where(rng.random(len(stay)) < 0.3, lab, np.nan),
        "dose": dose,
        "died": (rng.random(patients) < np.where(age > 60, 0.6, 0.1))[stay].astype(int),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="session")
def small():
    return SMALL


@pytest.fixture(scope="session")
def extreme():
    return EXTREME


@pytest.fixture(scope="session")
def task():
    return parse_task(TASK, "the test's task")


@pytest.fixture(scope="session")
def frames():
    return make_frame


@pytest.fixture(scope="session")
def cohort(task):
    """One patient has values that no one else comes near."""
    frame = make_frame(1500, seed=0)
    frame.loc[frame["id"] == 7, list(EXTREME)] = list(EXTREME.values())
    return read_cohort(frame, task)


@pytest.fixture(scope="session")
def untrained():
    def build(cohort):
        config = Config(width=16, memory=8, denoiser_width=8, passes=2)
        schema = Schema(cohort, config.follows, config.lags, config.pairs)
        network = Network(schema, config)
        initialise(network, torch.Generator().manual_seed(0))
        return network, schema, Stays(schema, schema.encode(cohort), cohort.lengths, torch.device("cpu"))

    return build


@pytest.fixture(scope="session")
def model(cohort):
    return diffusion.fit(cohort, seed=0, updates=300, **SMALL)


@pytest.fixture(scope="session")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "ward.hgym"
    model.save(path)
    return path


@pytest.fixture
def training_command(tmp_path):
    """The arguments of `healthgym train` on a small file, less the budget."""
    make_frame(200, seed=1).to_csv(tmp_path / "ward.csv", index=False)
    (tmp_path / "ward.toml").write_text(TASK, encoding="utf-8")
    settings = [f"--set={name}={value}" for name, value in SMALL.items() if name != "progress"]
    files = [tmp_path / "ward.csv", "--task", tmp_path / "ward.toml", "--out", tmp_path / "ward.hgym"]
    return ["train", *map(str, files), *settings, "--set=calibration_rounds=0"]
