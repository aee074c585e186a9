"""Does the report catch each planted fault, and leave a second real sample alone?

    python benchmarks/report_faults.py faults|columns|alarms [--data FOLDER] [--tables ...] [--seeds N] [--policies]

Each seed divides a table's people 2 : 2 : 1 into the real cohort, a second real sample and a holdout.
"""

import argparse
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def study_faults(table: Table, real: Cohort, clean: Cohort, holdout: Cohort, **options: Any) -> Iterator[str]:
    """Each fault must fail the right verdict, with a finding that names it."""
    for fault, cohort, area, culprits in planted(table, real, clean, options["seed"]):
        verdict = getattr(evaluation.evaluate(real, cohort, holdout, **options).synthetic[0], area)
        named = any(f.large and {f.check, *f.variables} & set(culprits.split()) for f in verdict.findings)
        yield f"{fault}: caught" if named else f"{fault}: MISSED"


def study_columns(table: Table, real: Cohort, clean: Cohort, holdout: Cohort, **options: Any) -> Iterator[str]:
    """Shuffle each variable in turn. One that is unrelated to all the others cannot show it."""
    rng = np.random.default_rng(options["seed"])
    for name in (variable.name for variable in real.task.declared if variable.name not in real.task.flag_of.values()):
        fidelity = (
            evaluation.evaluate(real, faults.shuffled_across(clean, [name], rng), **options).synthetic[0].fidelity
        )
        named = any(name in finding.variables for finding in fidelity.findings)
        yield f"{name}: {fidelity.grade}, {'named' if named else 'not named'}"


def study_alarms(table: Table, real: Cohort, clean: Cohort, holdout: Cohort, **options: Any) -> Iterator[str]:
    """A second real sample should pass, and without any finding."""
    verdicts = evaluation.evaluate(real, clean, holdout, **options).synthetic[0].verdicts.values()
    yield "passes everything" if all(verdict.passed for verdict in verdicts) else "does not pass"
    if findings := [finding for verdict in verdicts for finding in verdict.findings]:
        yield f"a false alarm: {findings[0].text}"


STUDIES = {"faults": study_faults, "columns": study_columns, "alarms": study_alarms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--data", type=Path, default=os.environ.get("HEALTHGYM_OPEN_DATA"))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--policies", action="store_true", help="include the policy comparison, as a report does")
    args = parser.parse_args()
    if args.data is None and args.tables != ["hiv"]:
        parser.error("every table but hiv needs --data or HEALTHGYM_OPEN_DATA")
    warnings.simplefilter("ignore", healthgym_env.Notice)
    options = {"metrics": (), "agent": "tabular" if args.policies else None}

    for name in args.tables:
        table, results = TABLES[name], Counter()
        for seed in range(args.seeds):
            parts = thirds(table.read(args.data, seed), seed)
            results.update(STUDIES[args.study](table, *parts, seed=seed, **options))
        for result, count in results.items():
            print(f"{name}, {len(parts[0]):,} stays, {count} of {args.seeds} seeds: {result}", flush=True)


if __name__ == "__main__":
    main()
