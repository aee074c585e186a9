"""The metrics that SDMetrics also has, side by side on the same rows, in CPU seconds (best of three).

    python benchmarks/report_sdmetrics.py PYTHON    where PYTHON has sdmetrics and pyarrow, in an environment of its own

Each tool starts from its own loaded table. Ours then encodes the cohorts once for all metrics, which has its own line
and counts in the total. Where our metric caps its rows, SDMetrics gets only that many.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

PATIENTS, DETECTION_ROWS, FLAT_ROWS = 8916, 10_000, 2_000
NUMBERS, ID, TIME, TARGET = ["VL", "CD4", "Rel CD4"], "PatientID", "Timestep", "Extra pk-En"


def seconds(job: Callable[[Any], object], prepare: Callable[[], object] = lambda: None) -> float:
    times: list[float] = []
    while len(times) < 3 and sum(times) < 3:
        prepared, start = prepare(), time.process_time()
        job(prepared)
        times.append(time.process_time() - start)
    return min(times)


def theirs(folder: Path) -> dict[str, float]:
    import pandas as pd
    from sdmetrics import column_pairs, single_column, single_table

    real, other, holdout = (pd.read_parquet(folder / f"{place}.parquet") for place in range(3))
    names = [name for name in real if name not in (ID, TIME)]
    levels = [name for name in names if name not in NUMBERS]
    columns = {name: {"sdtype": "numerical" if name in NUMBERS else "categorical"} for name in names}
    metadata = {"tables": {"t": {"columns": columns}}}
    rows = [table[names].sample(DETECTION_ROWS, random_state=0) for table in (real, other)]
    flat = [table[table[TIME] == 30][names].head(FLAT_ROWS).reset_index(drop=True) for table in (real, other, holdout)]

    def each(metric: Any, chosen: list[str]) -> Callable[[Any], object]:
        return lambda _: [metric.compute(real[name], other[name]) for name in chosen]

    def pairs(_: object) -> None:
        for pair in map(list, combinations(names, 2)):
            if set(pair) <= set(NUMBERS):
                column_pairs.CorrelationSimilarity.compute(real[pair], other[pair], coefficient="Spearman")
            elif set(pair) <= set(levels):
                column_pairs.ContingencySimilarity.compute(real[pair], other[pair])

    jobs = {
        "KSComplement": each(single_column.KSComplement, names),
        "TVComplement": each(single_column.TVComplement, levels),
        "CategoryCoverage": each(single_column.CategoryCoverage, levels),
        "BoundaryAdherence": each(single_column.BoundaryAdherence, NUMBERS),
        "SequenceLengthSimilarity": each(single_column.SequenceLengthSimilarity, [ID]),
        "Correlation and ContingencySimilarity": pairs,
        "LogisticDetection": lambda _: single_table.LogisticDetection.compute(*rows, metadata, "t"),
        "BinaryLogisticRegression": lambda _: [
            single_table.BinaryLogisticRegression.compute(flat[2], train, metadata, "t", TARGET) for train in flat[:2]
        ],
        "NewRowSynthesis": lambda _: single_table.NewRowSynthesis.compute(*flat[:2], metadata, "t"),
        "DCROverfittingProtection": lambda _: single_table.DCROverfittingProtection.compute(*flat, metadata, "t"),
    }
    return {name: seconds(job) for name, job in jobs.items()}


def ours(folder: Path) -> dict[str, tuple[str, float]]:
    import numpy as np
    from msgspec.structs import replace

    import evaluation
    from evaluation.study import Study, one_thread
    from healthgym_env import Cohort
    from healthgym_env.simulation.hiv_reference import reference_cohort

    cohorts = [reference_cohort(PATIENTS, seed) for seed in range(3)]
    for place, cohort in enumerate(cohorts):
        cohort.save(folder / f"{place}.parquet")
    task = replace(cohorts[0].task, time=None, time_aliases=(), horizon=1, max_rows=None, reward=None)
    ones, ids = np.ones(FLAT_ROWS, dtype=int), np.arange(FLAT_ROWS)
    flat = [Cohort(task, c.values[c.steps == 30][:FLAT_ROWS], ones, ids + 10**6 * n, "") for n, c in enumerate(cohorts)]

    def encoded() -> Any:
        comparison = next(Study(*cohorts[:2]).comparisons())
        assert comparison.matched.other.encoded.counted.any()  # the lazy parts that all metrics share
        return comparison

    def on_series(name: str) -> tuple[str, float]:
        return name, seconds(lambda comparison: comparison.value(evaluation.find_metric(name)), encoded)

    def on_flat(name: str) -> tuple[str, float]:
        return name, seconds(lambda _: evaluation.measure(name, *flat, target=TARGET))

    with one_thread():
        return {
            "": ("encoding, once", seconds(lambda _: encoded())),
            "KSComplement": on_series("ks"),
            "TVComplement": on_series("wasserstein"),
            "CategoryCoverage": on_series("coverage"),
            "BoundaryAdherence": on_series("impossible"),
            "SequenceLengthSimilarity": on_series("stay_length"),
            "Correlation and ContingencySimilarity": on_series("static_correlations"),
            "LogisticDetection": on_series("pmse"),
            "BinaryLogisticRegression": on_flat("auroc_difference"),
            "NewRowSynthesis": on_flat("copied_stays"),
            "DCROverfittingProtection": ("check_privacy", seconds(lambda _: evaluation.check_privacy(*flat))),
        }


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        own = ours(Path(folder))
        rival = json.loads(subprocess.check_output([python, __file__, "--rival", folder]))
    own["Total"], rival["Total"] = ("", sum(spent for _, spent in own.values())), sum(rival.values())
    print("| SDMetrics | s | Ours | s | Times as fast |\n|---|---|---|---|---|")
    for name, (metric, spent) in own.items():
        other, ratio = (f"{rival[name]:.3f}", f"{rival[name] / spent:.1f}") if name else ("", "")
        print(f"| {name} | {other} | {metric} | {spent:.3f} | {ratio} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--rival"]:
        print(json.dumps(theirs(Path(sys.argv[2]))))
    else:
        main(sys.argv[1])
