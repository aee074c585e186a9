"""The tables that the default generator is measured on. Tasks are unedited drafts, but for icu48's and HIV's."""

import importlib.util
from pathlib import Path
from types import ModuleType

import pandas as pd

import healthgym_env
from healthgym_env.cohort import Cohort

# Nine real trials and registries, with the time column of those that have visits.
COHORTS = {"pbcseq": "day", "cgd": "tstart", "respiratory": "visit", "epil": "period"}
COHORTS |= dict.fromkeys(["colon", "rotterdam", "btheb", "indo", "actg175"])
ICU48_TASK = Path(__file__).parents[1] / "examples" / "icu48.toml"


def drafted(table: pd.DataFrame, id: str, time: str | None) -> Cohort:
    return healthgym_env.read_cohort(table, healthgym_env.draft_task(table, id=id, time=time))


def cohort_table(open_data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(open_data / "cohorts" / f"{name}.csv")


def icu48(open_data: Path) -> Cohort:
    return healthgym_env.read_cohort(open_data / "benchmark" / "icu48.parquet", ICU48_TASK)


def prize(open_data: Path) -> Cohort:
    """The MOSTLY AI Prize's sequential table, which is not of patients."""
    table = pd.read_csv(open_data / "prize" / "sequential-training.csv.gz", dtype={"group_id": str})
    return drafted(table.assign(row=table.groupby("group_id").cumcount()), "group_id", "row")


def load_scorer(script: Path) -> ModuleType:
    """One of the benchmark's own scorers, which share no code with Health Gym."""
    spec = importlib.util.spec_from_file_location(script.stem, script)
    scorer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    return scorer
