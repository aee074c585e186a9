"""Does an unedited draft give a faithful copy of an awkward export? Runs init, train and sample on two tables.

Both hold real measurements under invented ids and dates:
  ward   the eICU demo by the hour: 40 variables, 90% blank, 8 to 300 steps. The source stops at 169 hours, so each of
         its longest stays is joined to the next one.
  trial  the MACS CD4 study: each person's first 1 to 9 visits, at irregular intervals.

    python benchmarks/exports.py OPEN_DATA --out DIR --minutes 4
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from healthgym_env.cli import main as healthgym

BLANK_GAP_TARGET, KS_TARGET = 0.03, 0.05


def ward(open_data: Path) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    hours = pd.read_parquet(open_data / "eicu_demo/yaib_hourly.parquet").sort_values(["stay_id", "time"])
    readings = hours.drop(columns=["stay_id", "time", "o2sat", "sbp", "dbp"])
    readings = readings[readings.count().nlargest(40).index]
    lengths = hours.groupby("stay_id").size()
    is_continued = (lengths == lengths.max()).shift(fill_value=False)
    stay = hours["stay_id"].map((~is_continued).cumsum())
    step = stay.groupby(stay).cumcount()
    admitted = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(10**6, size=stay.max() + 1)[stay], unit="min")
    keys = pd.DataFrame({"stay": "S" + stay.astype(str), "charted": admitted + pd.to_timedelta(step, unit="h")})
    return keys.join(readings)[(step < 300) & (step.groupby(stay).transform("size") >= 8)]


def trial(open_data: Path) -> pd.DataFrame:
    visits = pd.read_csv(open_data / "hiv/macs_cd4.csv").sort_values(["sbj.id", "time"]).groupby("sbj.id").head(9)
    days = (visits["time"] * 365.25).round() + visits["sbj.id"]
    return pd.DataFrame(
        {
            "subject": visits["sbj.id"].map("MACS-{:04d}".format),
            "visit date": pd.Timestamp("1987-01-01") + pd.to_timedelta(days, unit="D"),
            "age": (visits["age"] + 30).round(1),
            "CD4": visits["count"],
            "packs": visits["packs"],
            "partners": visits["partners"],
            "drug use": visits["drugs"].map({0: "no", 1: "yes"}),
            "depression": visits["cesd"],
        }
    )


TABLES = {"ward": (ward, "1h"), "trial": (trial, "visit")}


def compare(real: pd.DataFrame, synthetic: pd.DataFrame) -> bool:
    """Judged on the two files alone, whose first columns are the id and the time."""
    id, _, *variables = real.columns
    blank_gaps = (real[variables].isna().mean() - synthetic[variables].isna().mean()).abs()
    distances = pd.Series({name: _ks(real[name], synthetic[name]) for name in variables})
    length = _ks(real[id].value_counts(), synthetic[id].value_counts())
    print(f"  largest gap in the share of blanks  {blank_gaps.max():.4f} ({blank_gaps.idxmax()})")
    print(f"  KS of stay length                   {length:.4f}")
    print(f"  KS of the median variable           {distances.median():.4f}")
    print(f"  KS of the worst variable            {distances.max():.4f} ({distances.idxmax()})")
    return bool(blank_gaps.max() <= BLANK_GAP_TARGET and max(length, distances.median()) <= KS_TARGET)


def _ks(real: pd.Series, synthetic: pd.Series) -> float:
    if not synthetic.count():
        return 1.0
    ranks = pd.concat([real.dropna(), synthetic.dropna()]).rank().to_numpy()
    return float(ks_2samp(ranks[: real.count()], ranks[real.count() :], method="asymp").statistic)


def run(*arguments: object) -> None:
    if code := healthgym([str(argument) for argument in arguments]):
        sys.exit(code)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("open_data", nargs="?", type=Path, default=os.environ.get("HEALTHGYM_OPEN_DATA"))
    parser.add_argument("--out", required=True, type=Path, help="a folder for the tables, tasks, models and samples")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--updates", type=int, help="train for this many updates instead")
    parser.add_argument("--patients", type=int, default=4_000)
    parser.add_argument("--draft-only", action="store_true")
    args = parser.parse_args()
    if args.open_data is None:
        parser.error("name the folder of open data, or set HEALTHGYM_OPEN_DATA")

    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.tables:
        build, step = TABLES[name]
        real = build(args.open_data)
        data, task, model, sample = (args.out / f"{name}{end}" for end in (".csv", ".toml", ".hgym", "-synthetic.csv"))
        real.to_csv(data, index=False)
        run("init", data, "--id", real.columns[0], "--time", real.columns[1], "--step", step, "--out", task)
        lengths, blank = real.iloc[:, 0].value_counts(), real.iloc[:, 2:].isna().to_numpy().mean()
        print(f"{name}: {len(lengths):,} stays of {lengths.min()} to {lengths.max()} rows, {blank:.0%} blank")
        if not args.draft_only:
            budget = ("--minutes", args.minutes) if args.updates is None else ("--updates", args.updates)
            run("train", data, "--task", task, "--out", model, *budget)
            run("sample", model, "--patients", args.patients, "--out", sample)
            print(f"{name}: targets {'met' if compare(pd.read_csv(data), pd.read_csv(sample)) else 'MISSED'}")


if __name__ == "__main__":
    main()
