import numpy as np
import pandas as pd
import pytest

from healthgym_env.tasks import parse_task


@pytest.fixture
def make_task():
    """A task with columns `id` and `t`, from the fields of its variables and any further top-level lines."""

    def make(*variables, head='time = "t"\nhorizon = 10'):
        listed = ", ".join(f"{{ {fields} }}" for fields in variables)
        return parse_task(f'name = "test"\nid = "id"\n{head}\nvariables = [{listed}]', "test", complete=False)

    return make


@pytest.fixture
def save(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def visits():
    """A clean export: 120 invented people with 3 to 6 visits each."""
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(120), rng.integers(3, 7, 120))
    days = pd.Series(rng.integers(1, 9, len(who))).groupby(who).cumsum() + rng.integers(200, size=120)[who]

    def sometimes(values, share):
        return pd.Series(values).where(rng.random(len(who)) < share)

    return pd.DataFrame(
        {
            "id": [f"P{person:03}" for person in who],
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D"),
            "sex": rng.choice(["F", "M"], 120)[who],
            "age": rng.integers(20, 90, 120)[who],
            "smoker": rng.choice(np.array(["no", "yes", None]), 120)[who],
            "load": sometimes(rng.lognormal(7, 1.5, len(who)).round(1), 0.7),
            "excess": rng.normal(0, 3, len(who)).round(1),
            "dose": sometimes(rng.gamma(3, 4, len(who)).round(1), 0.5),
            "drug": sometimes(rng.choice(["aspirin", "héparine"], len(who)), 0.6),
            "died": rng.integers(2, size=120)[who],
        }
    )


@pytest.fixture
def ward():
    """A clean chart: 40 invented stays of 6 rows, four hours apart."""
    rng = np.random.default_rng(0)
    stay = np.repeat(np.arange(40), 6)
    hours = 8 + 24 * stay + 4 * np.tile(np.arange(6), 40)
    return pd.DataFrame(
        {
            "stay": [f"S{number:03}" for number in stay],
            "charted": pd.Timestamp("2024-07-01") + pd.to_timedelta(hours, unit="h"),
            "age": rng.integers(20, 90, 40)[stay],
            "unit": np.array(["Médecine", "Chirurgie"])[stay % 2],
            "glucose": pd.Series(rng.normal(9, 2, 240).round(1)).where(rng.random(240) < 0.9),
            "cells": rng.integers(300, 2_500, 240),
        }
    )
