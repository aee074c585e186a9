"""Mosquera and Fang's study, on open tables: do generic metrics order generators as a real analysis does?

    python examples/utility_study.py --data OPEN_DATA

Three generators each make several copies of every table. For each metric, the generators are put in its order, and
Page's test asks whether the AUROC and AUPRC differences of a logistic regression rise in that order too.
Without --data it uses the two tables that come with scikit-learn.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

import diffusion
import evaluation
from healthgym_env import Cohort, Task, read_cohort
from healthgym_env.tasks import Variable

GENERATORS = ("trees", "bayes", "gan")
GENERIC = ("mmd", "hellinger", "joint_wasserstein", "cluster", "pmse")
WORKLOAD = ("auroc_difference", "auprc_difference")
MAX_ROWS = 1500


def bundled_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table has one row a person, and a binary column named `outcome`."""
    cancer = datasets.load_breast_cancer(as_frame=True)
    yield "Wisconsin breast cancer", cancer.data.iloc[:, :10].assign(outcome=cancer.target == 0)
    diabetes = datasets.load_diabetes(as_frame=True, scaled=False)
    yield "Diabetes progression", diabetes.data.assign(outcome=diabetes.target > diabetes.target.median())


def open_tables(data: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    hours = pd.read_parquet(data / "benchmark" / "icu48.parquet")
    day_one = hours[hours["Timepoints"] == 23]
    kept = ["Age", "Gender", "MAP", "systolic_bp", "urine", "PO2", "lactic_acid", "serum_creatinine", "GCS_total"]
    yield "icu48, hour 24", day_one[kept].assign(outcome=day_one["Died"] == 1)

    stays = pd.read_csv(data / "eicu_demo" / "patient.csv.gz").merge(
        pd.read_csv(data / "eicu_demo" / "apacheapsvar.csv.gz")
    )
    stays = stays.dropna(subset="hospitaldischargestatus").drop_duplicates("uniquepid")
    kept = ["vent", "motor", "verbal", "temperature", "respiratoryrate", "heartrate", "meanbp", "creatinine", "bun"]
    first_day = stays[kept].replace(-1, np.nan).assign(age=pd.to_numeric(stays["age"].replace("> 89", "90")))
    yield "eICU demo, first day", first_day.assign(outcome=stays["hospitaldischargestatus"] == "Expired")

    visits = pd.read_csv(data / "hiv" / "macs_cd4.csv").sort_values("time").groupby("sbj.id")
    first = visits.first()[["count", "time", "age", "packs", "partners", "drugs", "cesd"]]
    yield "MACS, first visit", first.assign(outcome=visits.last()["count"] < 500)[visits.size() > 1]


def as_cohort(table: pd.DataFrame) -> Cohort:
    table = table.sample(min(len(table), MAX_ROWS), random_state=0).astype(float)
    variables = [
        Variable(
            name,
            "binary",
            "outcome" if name == "outcome" else "static",
            codes=tuple(sorted(column.dropna().unique().tolist())),
        )
        if column.nunique() == 2
        else Variable(name, role="static")
        for name, column in table.items()
    ]
    task = Task(name="table", id="id", horizon=1, variables=tuple(variables))
    return read_cohort(table.assign(id=range(len(table))), task=task)


def score(cohort: Cohort, generator: str, copies: int, updates: int) -> dict[str, float | None]:
    train, holdout = cohort.split(0.3)
    model = diffusion.fit(train, generator=generator, updates=updates, progress=False)
    synthetic = [model.sample(len(train), seed) for seed in range(copies)]
    return evaluation.measure_all([*GENERIC, *WORKLOAD], train, synthetic, holdout, target="outcome")


def page_tests(scores: pd.DataFrame) -> pd.DataFrame:
    """`scores` is indexed by (table, generator), and has a column for each metric."""
    results = {}
    for generic in GENERIC:
        in_order = scores.sort_values(generic).groupby("table")
        for workload in WORKLOAD:
            test = evaluation.page_test([rows[workload] for _, rows in in_order])
            results.setdefault(generic, {}).update({(workload, "L"): test.statistic, (workload, "p"): test.pvalue})
    return pd.DataFrame(results).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("HEALTHGYM_OPEN_DATA"))
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--updates", type=int, default=2000, help="of the GAN")
    args = parser.parse_args()

    found = {}
    for name, table in [*bundled_tables(), *(open_tables(args.data) if args.data else [])]:
        cohort = as_cohort(table)
        print(f"{name}: {len(cohort):,} people, {table['outcome'].mean():.0%} with the outcome", flush=True)
        found |= {(name, generator): score(cohort, generator, args.copies, args.updates) for generator in GENERATORS}
    scores = pd.DataFrame(found).T.rename_axis(["table", "generator"])
    tables = len(scores) // len(GENERATORS)
    print(scores.round(4).to_string())
    print(f"\nPage's test on {tables} tables. L is {12 * tables} by chance, and at most {14 * tables}.")
    print(page_tests(scores).round(4).to_string())


if __name__ == "__main__":
    main()
