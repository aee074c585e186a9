"""Peak memory of `healthgym train` on the usual HIV cohort and on one ten times as large. Needs Linux."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = (
    "import sys; from healthgym_env.simulation import hiv_reference as h; h.reference_cohort({}, 0).save(sys.argv[1])"
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "cohort.parquet"), Path(folder, "model.hgym")
        for patients in (8916, 89_160):
            # In a process of its own, or the next child's peak would start from this one's.
            subprocess.run([sys.executable, "-c", PROGRAM.format(patients), data], check=True)
            command = ["train", data, "--task", "hiv", "--out", model, "--updates", "150", "--set=calibration_rounds=1"]
            _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", "healthgym_env", *command]).pid, 0)
            if status:
                sys.exit("Training failed.")
            print(f"{patients:,} stays of 60 rows: peak memory {usage.ru_maxrss / 1024:,.0f} MB", flush=True)
