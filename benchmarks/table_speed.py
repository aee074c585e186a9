"""CPU seconds to read, draft and write a table of simulated HIV patients, beside pandas on the same file.

pandas only parses or formats; ours also validates, orders, fills and restores blanks.

    python benchmarks/table_speed.py [--patients 8916]
"""

import argparse
import tempfile
import time
import timeit
import warnings
from pathlib import Path

import pandas as pd

from healthgym_env import Notice, draft_task, read_cohort
from healthgym_env.simulation.hiv_reference import reference_cohort


def main(patients: int, repeats: int, folder: Path) -> None:
    cohort = reference_cohort(patients, seed=0)
    frame, csv, parquet = cohort.to_frame(), folder / "hiv.csv", folder / "hiv.parquet"
    jobs = {
        "write CSV": (lambda: cohort.save(csv), lambda: frame.to_csv(folder / "pandas.csv", index=False)),
        "write Parquet": (lambda: cohort.save(parquet), lambda: frame.to_parquet(folder / "pandas.parquet")),
        "to_frame": (cohort.to_frame, None),
        "read CSV": (lambda: read_cohort(csv, "hiv"), lambda: pd.read_csv(csv)),
        "read Parquet": (lambda: read_cohort(parquet, "hiv"), lambda: pd.read_parquet(parquet)),
        "read DataFrame": (lambda: read_cohort(frame, "hiv"), None),
        "draft from CSV": (lambda: draft_task(csv, "PatientID", "Timestep"), None),
    }
    print(f"{len(frame):,} rows of {frame.shape[1]} columns\n{'':16}{'ours':>8}{'pandas':>8}")
    for name, pair in jobs.items():
        seconds = [min(timeit.repeat(job, timer=time.process_time, number=1, repeat=repeats)) for job in pair if job]
        print(f"{name:16}" + "".join(f"{figure:8.2f}" for figure in seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--patients", type=int, default=8_916)
    parser.add_argument("--repeats", type=int, default=3)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=Notice):
        main(**vars(parser.parse_args()), folder=Path(folder))
