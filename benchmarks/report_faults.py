"""Does the report catch each planted fault, and leave a second real sample alone?

    python benchmarks/report_faults.py faults|alarms [--data FOLDER] [--tables NAME ...] [--seeds N] [--policies]

Each seed divides a table's people 2 : 2 : 1 into the real cohort, a second real sample and a holdout.
"""

import argparse
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import evaluation
import healthgym_env
from evaluation import faults
from healthgym_env.cohort import Cohort
from healthgym_env.simulation.hiv_reference import reference_cohort

ICU48 = Path(__file__).parents[1] / "examples" / "icu48.toml"


@dataclass(frozen=True)
class Table:
    read: Callable[[Path, int], Cohort]  # of the data folder and the seed
    column: str  # to shuffle
    minority: tuple[str, float, float | None] | None = None


def drafted(frame: pd.DataFrame, **keys: str) -> Cohort:
    return healthgym_env.read_cohort(frame, healthgym_env.draft_task(frame, **keys))


def eicu_patients(data: Path, seed: int) -> Cohort:
    columns = ["patientunitstayid", "gender", "ethnicity", "admissionheight", "admissionweight", "dischargeweight"]
    columns += ["unittype", "unitadmitsource", "unitdischargeoffset", "hospitaldischargestatus", "uniquepid"]
    frame = pd.read_csv(data / "eicu_demo" / "patient.csv.gz", usecols=columns)
    return drafted(frame, id="patientunitstayid", person="uniquepid")


def eicu_hours(data: Path, seed: int) -> Cohort:
    frame = pd.read_parquet(data / "eicu_demo" / "yaib_hourly.parquet")
    return drafted(frame[frame.groupby("stay_id").cumcount() < 24], id="stay_id", time="time", step="1h")


TABLES = {
    "hiv": Table(lambda data, seed: reference_cohort(4000, seed), "CD4", ("Ethnic", 1, None)),
    "icu48": Table(
        lambda data, seed: healthgym_env.read_cohort(data / "benchmark" / "icu48.parquet", ICU48),
        "serum_creatinine",
        ("Age", 0, 35),
    ),
    "eicu-patients": Table(eicu_patients, "admissionheight"),
    "eicu-hours": Table(eicu_hours, "hr"),
    "macs": Table(
        lambda data, seed: drafted(pd.read_csv(data / "hiv" / "macs_cd4.csv"), id="sbj.id", time="time.id"),
        "count",
    ),
}


def thirds(cohort: Cohort, seed: int) -> tuple[Cohort, Cohort, Cohort]:
    rest, holdout = cohort.split(0.2, seed)
    return *rest.split(0.5, seed + 1), holdout


def planted(table: Table, real: Cohort, clean: Cohort, seed: int) -> Iterator[tuple[str, Cohort, str, str]]:
    """The fault, the cohort, the verdict that must fail, and the checks or variables that a large finding may name."""
    rng, task = np.random.default_rng(seed), real.task
    yield "verbatim copy", faults.renumbered(real), "privacy", "exact_copies"
    yield "copy with noise", faults.with_noise(real, rng), "privacy", "near_copies"
    yield "5% copied", faults.with_leak(clean, real, rng), "privacy", "exact_copies"
    yield "5% copied with noise", faults.with_leak(clean, faults.with_noise(real, rng), rng), "privacy", "near_copies"
    yield "column shuffled", faults.shuffled_across(clean, [table.column], rng), "fidelity", table.column
    if task.time:
        yield "time shuffled", faults.shuffled_in_time(clean, rng), "fidelity", "autocorrelation"
    if table.minority:
        yield "minority dropped", faults.without_group(clean, *table.minority), "fidelity", table.minority[0]
    if names := [variable.name for variable in task.actions]:
        yield (
            "actions shuffled",
            faults.shuffled_across(clean, names, rng),
            "utility",
            "treatment_choice switch_reasons",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["faults", "alarms"])
    parser.add_argument("--data", type=Path, default=os.environ.get("HEALTHGYM_OPEN_DATA"))
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--policies", action="store_true", help="include the policy comparison, as a report does")
    args = parser.parse_args()
    warnings.simplefilter("ignore", healthgym_env.Notice)
    options = {"metrics": (), "agent": "tabular" if args.policies else None}

    for name in args.tables:
        table, passes, alarms = TABLES[name], 0, 0
        for seed in range(args.seeds):
            real, clean, holdout = thirds(table.read(args.data, seed), seed)
            if args.study == "alarms":
                verdicts = (
                    evaluation.evaluate(real, clean, holdout, seed=seed, **options).synthetic[0].verdicts.values()
                )
                findings = [finding.text for verdict in verdicts for finding in verdict.findings]
                passes, alarms = passes + all(verdict.passed for verdict in verdicts), alarms + bool(findings)
                if findings:
                    print(f"  {name}, seed {seed}: {' '.join(findings)}", flush=True)
                continue
            for fault, cohort, area, culprit in planted(table, real, clean, seed):
                verdict = getattr(evaluation.evaluate(real, cohort, holdout, seed=seed, **options).synthetic[0], area)
                named = [f.text for f in verdict.findings if f.large and {f.check, *f.variables} & set(culprit.split())]
                result = f"caught: {named[0]}" if named else f"NOT NAMED ({verdict.grade}): {verdict.summary}"
                print(f"{name}, {fault}: {result}", flush=True)
        if args.study == "alarms":
            print(f"{name}, {len(real):,} stays: {passes} of {args.seeds} pass everything; {alarms} have any finding.")


if __name__ == "__main__":
    main()
