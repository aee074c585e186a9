"""How fast a model samples in Python, and the time and peak memory of `healthgym sample`. Needs Linux."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet

import healthgym_env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="hiv", help="a model file, or a shipped model's name")
    parser.add_argument("--patients", type=int, default=8192, help="to sample in Python")
    parser.add_argument("--stream", type=int, default=1_000_000, help="patients to write to Parquet; 0 for none")
    arguments = parser.parse_args()

    model = healthgym_env.load_model(arguments.model)
    began, cpu = time.perf_counter(), time.process_time()
    rows = len(model.sample(arguments.patients).values)
    wall, cpu = time.perf_counter() - began, time.process_time() - cpu
    print(f"sample({arguments.patients:,}): {rows / wall:,.0f} rows/s, {rows / cpu:,.0f} rows a CPU second", flush=True)
    if not arguments.stream:
        return

    with tempfile.TemporaryDirectory() as folder:
        out, began = Path(folder, "patients.parquet"), time.perf_counter()
        command = ["sample", arguments.model, "--patients", str(arguments.stream), "--out", str(out)]
        subprocess.run([sys.executable, "-m", "healthgym_env", *command], check=True)
        wall, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"{pyarrow.parquet.read_metadata(out).num_rows:,} rows, {out.stat().st_size / 1e6:,.0f} MB of Parquet: "
            f"{wall:,.0f} s, {usage.ru_utime + usage.ru_stime:,.0f} CPU seconds, "
            f"peak memory {usage.ru_maxrss / 1024:,.0f} MB"
        )


if __name__ == "__main__":
    main()
