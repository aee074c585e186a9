import numpy as np
import pandas as pd
import pytest

import diffusion
from healthgym_env.cli import main

COPIER = """
from healthgym_env.models import Model, ModelFile

class Copier(Model):
    def _batches(self, patients, seed, static):
        yield self.cohort

def fit(cohort, budget, seed):
    model = Copier(ModelFile(cohort.task, "copier", {}, {}))
    model.cohort = cohort
    return model
"""
TASK = 'name = "flat"\nid = "id"\n' + "".join(f'[[variables]]\nname = "{name}"\n' for name in "abcde")


@pytest.fixture
def select(tmp_path, monkeypatch):
    """Runs the command on a flat table, with a generator installed that returns its training data."""
    package = tmp_path / "copier-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: copier\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[healthgym.generators]\ncopier = copier\n")
    (tmp_path / "copier.py").write_text(COPIER)
    (tmp_path / "task.toml").write_text(TASK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(*options, rows=600):
        values = np.random.default_rng(0).normal(size=(rows, 5)).cumsum(axis=1).round(2)
        pd.DataFrame(values, columns=list("abcde")).to_csv("data.csv", index_label="id")
        return main(["select", "data.csv", "--task", "task.toml", "--out", "best.hgym", "--copies", "2", *options])

    return run


def test_the_best_that_passes_privacy_wins_over_a_perfect_copier(select, capsys):
    assert select("--generators", "copier", "gan", "trees", "--updates", "1") == 0
    model = diffusion.load("best.hgym")
    trees, gan, copier = model.card["selection"]["ranking"]
    assert [row["generator"] for row in (trees, gan, copier)] == ["trees", "gan", "copier"]
    assert model.file.kind == "trees" and not copier["passed"]
    assert copier["score"] < trees["score"] < gan["score"]
    assert "Ruled out on privacy" in capsys.readouterr().out


def test_nothing_is_written_if_none_passes(select, tmp_path, capsys):
    (tmp_path / "best.hgym").write_text("earlier")
    assert select("--generators", "copier") == 1
    assert "No generator passed" in capsys.readouterr().err
    assert (tmp_path / "best.hgym").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        (["--generators", "trees", "forest"], 600, "no generator named 'forest'"),
        (["--metric", "beauty"], 600, "no metric named 'beauty'"),
        (["--metric", "step_auc"], 600, "one row a patient"),
        (["--copies", "0"], 600, "copies"),
        (["--holdout", "data.csv"], 600, "holdout"),
        (["--out", "data.csv"], 600, "also an input"),
        (["--minutes", "-1"], 600, "budget must be positive"),
        ([], 100, "at least 50 people"),
    ],
)
def test_what_cannot_work_stops_before_any_training(select, capsys, options, rows, message):
    assert select(*options, rows=rows) == 1
    printed = capsys.readouterr()
    assert message in printed.err and "Training" not in printed.out
