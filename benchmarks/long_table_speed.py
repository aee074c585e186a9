"""Time and memory to read a long table, and one of a tenth of its rows, each in a process of its own.

The table is simulated: stays of 48 hours with 500 readings of 20 items, in steps of an hour.

    OMP_NUM_THREADS=1 python benchmarks/long_table_speed.py [--rows 50000000] [--format csv|parquet] [--shuffled]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from healthgym_env.tables.writing.files import write_tables

READINGS, ITEMS, BATCH = 500, 20, 500_000
JOBS = {
    "init": "from healthgym_env.cli import main; import sys; "
    "sys.exit(main(['init', sys.argv[1], '--id', 'stay_id', '--step', '1h', '--out', sys.argv[2]]))",
    "read_cohort": "import healthgym_env, sys; healthgym_env.read_cohort(*sys.argv[1:])",
}


def simulate(rows: int, shuffled: bool) -> Iterator[pa.Table]:
    rng = np.random.default_rng(0)
    admitted = np.datetime64("2020-01-01", "s") + rng.integers(10**8, size=rows // READINGS + 1)
    for start in range(0, rows, BATCH):
        count = min(BATCH, rows - start)
        stays = rng.integers(rows // READINGS, size=count) if shuffled else (start + np.arange(count)) // READINGS
        items = rng.integers(ITEMS, size=count)
        yield pa.table(
            {
                "stay_id": 200_000 + stays,
                "charttime": admitted[stays] + rng.integers(48 * 3_600, size=count),
                "itemid": 50_800 + items,
                "valuenum": (rng.lognormal(0, 0.2, count) * (1 + 7 * items)).round(1),
                "valueuom": pa.array(["mg/dL", "mmol/L"]).take(items % 2),
            }
        )


def measure(code: str, *arguments: Path) -> tuple[float, float, float]:
    """Seconds on the clock, CPU seconds, and the peak of memory in GB (on Linux)."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {code}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1_024 / 1e9


def main(rows: int, format: str, shuffled: bool, folder: Path) -> None:
    print(f"{'rows':>12}  {'':12}{'clock s':>9}{'CPU s':>9}{'GB':>7}")
    for count in (rows // 10, rows):
        data = folder / f"events.{format}"
        write_tables(simulate(count, shuffled), data, "," if format == "csv" else None)
        for name, code in JOBS.items():
            clock, cpu, memory = measure(code, data, folder / f"{count}.toml")
            print(f"{count:12,}  {name:12}{clock:9.1f}{cpu:9.1f}{memory:7.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--format", choices=("csv", "parquet"), default="csv")
    parser.add_argument("--shuffled", action="store_true", help="rows in no order, instead of stay by stay")
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), folder=Path(folder))
