import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "utility_study.py")


def test_the_study_runs(monkeypatch, capsys):
    monkeypatch.delenv("HEALTHGYM_OPEN_DATA", raising=False)
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--copies", "1", "--updates", "4"])
    runpy.run_path(EXAMPLE, run_name="__main__")
    printed = capsys.readouterr().out
    assert "Page's test on 2 tables" in printed and "NaN" not in printed


def test_the_open_tables_are_read(open_data):
    study = runpy.run_path(EXAMPLE)
    cohorts = [study["as_cohort"](table) for _, table in study["open_tables"](open_data)]
    assert len(cohorts) == 3 and all(0.05 < cohort.column("outcome").mean() < 0.6 for cohort in cohorts)


def test_a_metric_that_orders_every_table_rightly_has_the_largest_l():
    study = runpy.run_path(EXAMPLE)
    index = pd.MultiIndex.from_product([["a", "b"], ["x", "y", "z"]], names=["table", "generator"])
    scores = pd.DataFrame({name: [2, 1, 3, 6, 5, 4] for name in (*study["GENERIC"], *study["WORKLOAD"])}, index)
    results = study["page_tests"](scores.assign(pmse=-scores["pmse"]))["auroc_difference"]
    assert results.loc["hellinger"].tolist() == pytest.approx([28, 1 / 36])
    assert results.loc["pmse"].tolist() == pytest.approx([20, 1])
