"""Train every generator for the same time on icu48 and HIV, score it, and write the tables in docs/leaderboard.md.

    python benchmarks/leaderboard.py --data OPEN_DATA --rivals /path/to/their/venv/bin/python

Each entry runs in a process of its own, on one thread. Its row is kept in leaderboard.json, and only rows that are
missing there, or that --only names, are run. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from leaderboard_page import ENTRIES, FLOORS, TASKS, Row, read_results, save_row, write_page

import evaluation
import healthgym_env
from healthgym_env.cohort import Cohort
from healthgym_env.files import write_text
from healthgym_env.filling import fill_gaps
from healthgym_env.simulation.hiv_reference import reference_cohort
from healthgym_env.tasks import Task, Variable, format_task

HERE = Path(__file__).parent
SCORED_STAYS = 1000
RIVALS = ("argn", "par")


def real_cohorts(task: str, data: Path) -> tuple[Cohort, Cohort]:
    if task == "hiv":
        return reference_cohort(8916, seed=0).split(0.25)
    table, described = data / "benchmark" / "icu48.parquet", HERE.parent / "examples" / "icu48.toml"
    return healthgym_env.read_cohort(table, task=described).split(0.25)


def rival_variables(task: Task) -> list[Variable]:
    """The rivals know nothing of flags, and do best with blanks in their place."""
    return [v for v in task.declared if v.total_of is None and v.name not in task.flag_of.values()]


def write_inputs(train: Cohort, folder: Path) -> None:
    variables = rival_variables(train.task)
    blanked = {v.name: np.where(train.measured(v.name), train.column(v.name), np.nan) for v in variables}
    layout = {
        "fixed": [v.name for v in variables if v.role in ("static", "outcome")],
        "levels": [v.name for v in variables if not v.is_numeric],
    }
    train.save(folder / "train.parquet")
    write_text(folder / "task.toml", format_task(train.task))
    write_text(folder / "layout.json", json.dumps(layout))
    pd.DataFrame({"stay": train.stays, **blanked}).to_parquet(folder / "blanked.parquet")


def read_rival(path: Path, train: Cohort) -> Cohort:
    """A rival's rows, with the flags, carried values and rounding that would otherwise give them away."""
    task, table = train.task, pd.read_parquet(path)
    stays = pd.factorize(table["stay"])[0]
    table, lengths = table.iloc[np.argsort(stays, kind="stable")], np.bincount(stays)
    values, blanks = np.full((len(table), len(task.columns)), np.nan), {}
    for variable in rival_variables(task):
        column, real = table[variable.name].to_numpy(float, na_value=np.nan), train.column(variable.name)
        if variable.is_numeric:
            real = real[train.measured(variable.name)]
            column = column.round(next((n for n in range(6) if np.isclose(real, real.round(n)).mean() > 0.9), 6))
        else:
            column = np.where(np.isin(column, variable.levels), column, np.nan)
        blank = blanks.setdefault(task.flag_of.get(variable.name, variable.name), np.isnan(column))
        values[:, task.index[variable.name]] = np.where(blank, np.nan, column)
    return Cohort(task, fill_gaps(task, values, lengths), lengths, np.arange(len(lengths)), path.name)


def run_entry(name: str, train: Cohort, folder: Path, args: argparse.Namespace) -> None:
    entry = ENTRIES[name]
    python = args.rivals.absolute() if name in RIVALS else sys.executable
    job = [folder, name, entry.generator, args.seconds * entry.trained, entry.stays or len(train)]
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    command = [python, HERE / "leaderboard_entry.py", *job]
    subprocess.run(list(map(str, command)), check=True, env=os.environ | threads, cwd=folder)


def row_of(name: str, train: Cohort, holdout: Cohort, folder: Path, args: argparse.Namespace) -> Row:
    if name in FLOORS:
        part = np.array_split(np.random.default_rng(0).permutation(len(train)), len(FLOORS))[FLOORS.index(name)]
        return scores(train, holdout, train.take(part))
    if not args.score_only:
        run_entry(name, train, folder, args)
    path = folder / f"{name}.parquet"
    drawn = read_rival(path, train) if name in RIVALS else healthgym_env.read_cohort(path, task=train.task)
    facts = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    verdict = evaluation.check_privacy(train, drawn, holdout)
    privacy = {"membership_auc": verdict.figures["membership_auc"].value, "privacy": verdict.grade}
    return facts | scores(train, holdout, drawn) | privacy


def scores(train: Cohort, holdout: Cohort, drawn: Cohort) -> Row:
    """Fidelity is to patients whom no generator saw. Utility is against a model trained on the real training stays."""
    drawn = drawn.take(np.arange(min(len(drawn), SCORED_STAYS)))
    fidelity = evaluation.measure_all(["kl", "log_cluster", "patient_auc", "step_auc"], holdout, drawn)
    return fidelity | evaluation.measure_all(["outcome_loss", "next_state_loss"], train, drawn, holdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("HEALTHGYM_OPEN_DATA"), help="holds benchmark/")
    parser.add_argument("--rivals", type=Path, help="a Python with sdv and mostlyai-engine, or they are skipped")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--only", nargs="+", choices=[*FLOORS, *ENTRIES], help="run these again, and no others")
    parser.add_argument("--seconds", type=float, default=90, help="of training for each entry (default: 90)")
    parser.add_argument("--keep", type=Path, help="a folder in which the tables and samples stay")
    parser.add_argument("--score-only", action="store_true", help="score the samples in --keep without training")
    args = parser.parse_args()
    if "icu48" in args.tasks and args.data is None:
        parser.error("icu48 needs --data or HEALTHGYM_OPEN_DATA")

    for task in args.tasks:
        done = {
            name for name, row in read_results().get(task, {}).items() if row.get("budget_s", 0) in (0, args.seconds)
        }
        names = args.only or [name for name in (*FLOORS, *ENTRIES) if name not in done]
        train, holdout = real_cohorts(task, args.data)
        with tempfile.TemporaryDirectory() as temporary:
            folder = (args.keep or Path(temporary)).resolve() / task
            write_inputs(train, folder)
            for name in names:
                if args.rivals or args.score_only or name not in RIVALS:
                    row = row_of(name, train, holdout, folder, args)
                    save_row(task, name, row)
                    print(task, name, row, flush=True)
    write_page()


if __name__ == "__main__":
    main()
