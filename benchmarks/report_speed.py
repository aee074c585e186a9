"""How long `healthgym evaluate` takes, from the start of the process to the written report, and its peak memory.

    python benchmarks/report_speed.py [--patients 8916 89160] [--keep FOLDER]

Real and synthetic are separate cohorts of the HIV reference simulator, 60 rows a patient; the holdout is a quarter.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

from evaluation.faults import renumbered
from healthgym_env.simulation.hiv_reference import reference_cohort


def write(path: Path, patients: int, seed: int) -> None:
    renumbered(reference_cohort(patients, seed), seed * 10**6).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, nargs="*", default=[8916, 89160])
    parser.add_argument("--keep", type=Path, help="write the tables and reports here, and reuse the tables")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        for patients in args.patients:
            real, synthetic, holdout = paths = [folder / f"{name}-{patients}.csv" for name in ("real", "other", "held")]
            for seed, (path, count) in enumerate(zip(paths, (patients, patients, patients // 4), strict=True)):
                if not path.exists():  # in a process of its own, since a child inherits its parent's peak memory
                    writer = Process(target=write, args=(path, count, seed))
                    writer.start()
                    writer.join()
            command = [sys.executable, "-m", "healthgym_env", "evaluate", real, synthetic, "--holdout", holdout]
            start = time.perf_counter()
            child = subprocess.Popen([*command, "--task", "hiv", "--out", folder / f"report-{patients}"])
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit("The report failed.")
            wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            print(f"{patients:,} patients: {wall:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
