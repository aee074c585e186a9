"""Time and peak memory of `healthgym extract` on a made-up MIMIC-III folder with a large CHARTEVENTS.

Every stay meets the cohorts' rules, and half of the rows are items that the extractor wants. Needs a Unix system.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

ROWS_A_STAY = 5_000
STAYS_A_PART = 200
WANTED = [220052, 220050, 220051, 220045, 220210, 220277, 220181, 220179, 220180, 225668]
START = "TIMESTAMP '2100-01-01'"
SMALL_TABLES = {
    "ICUSTAYS": f"""i SUBJECT_ID, i HADM_ID, i ICUSTAY_ID, 'metavision' DBSOURCE, 'MICU' FIRST_CAREUNIT, {START} INTIME,
        {START} + INTERVAL 48 HOUR OUTTIME""",
    "PATIENTS": "i SUBJECT_ID, 'F' GENDER, TIMESTAMP '2040-01-01' DOB",
    "ADMISSIONS": "i HADM_ID, NULL DEATHTIME, 0 HOSPITAL_EXPIRE_FLAG",
    "OUTPUTEVENTS": f'i ICUSTAY_ID, 226559 ITEMID, {START} CHARTTIME, 100 "VALUE"',
    "LABEVENTS": f"i SUBJECT_ID, 50912 ITEMID, {START} CHARTTIME, 2.5 VALUENUM",
    "INPUTEVENTS_MV": f"""i ICUSTAY_ID, 221906 ITEMID, {START} STARTTIME, {START} + INTERVAL 9 HOUR ENDTIME, 4 AMOUNT,
        'mg' AMOUNTUOM, 0.1 RATE, 'mcg/kg/min' RATEUOM, 'FinishedRunning' STATUSDESCRIPTION""",
    "PRESCRIPTIONS": f"i SUBJECT_ID, {START} STARTDATE, 'Vancomycin' DRUG, 'IV' ROUTE",
    "MICROBIOLOGYEVENTS": f"i SUBJECT_ID, {START} CHARTDATE, {START} CHARTTIME",
}
CHART = f"""i ROW_ID, i // {ROWS_A_STAY} SUBJECT_ID, SUBJECT_ID HADM_ID, SUBJECT_ID ICUSTAY_ID,
    coalesce({WANTED}[1 + i % {2 * len(WANTED)}], 224000 + i % 97) ITEMID,
    {START} + to_minutes((hash(i) % 2880)::INT) CHARTTIME, CHARTTIME STORETIME, 17000 CGID,
    40 + hash(-i) % 80 "VALUE", 40 + hash(-i) % 80 VALUENUM, 'mmHg' VALUEUOM, 0 WARNING, 0 "ERROR", NULL RESULTSTATUS,
    NULL STOPPED"""


def generate(folder: Path, stays: int) -> None:
    for name, columns in SMALL_TABLES.items():
        duckdb.sql(f"SELECT {columns} FROM range({stays}) t(i)").write_csv(str(folder / f"{name}.csv"))
    part = folder / "part"
    with gzip.open(folder / "CHARTEVENTS.csv.gz", "wb", compresslevel=1) as chart:
        for first in range(0, stays, STAYS_A_PART):
            rows = f"range({first * ROWS_A_STAY}, {min(first + STAYS_A_PART, stays) * ROWS_A_STAY})"
            duckdb.sql(f"SELECT {CHART} FROM {rows} t(i)").write_csv(str(part), header=first == 0)
            chart.write(part.read_bytes())
    part.unlink()


def measure(task: str, folder: Path) -> None:
    command = ["extract", task, "--source", "mimic3", str(folder), "--out", str(folder / "cohort.parquet")]
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "healthgym_env", *command])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The extraction failed.")
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{task}: {wall:.0f} s, {cpu:.0f} s of CPU, {gigabytes:.2f} GB at the peak", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--tasks", nargs="*", default=["hypotension", "sepsis"])
    parser.add_argument("--folder", type=Path, help="keep the tables here, and use them again if they are there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or Path(temporary)
        if not (folder / "CHARTEVENTS.csv.gz").exists():
            folder.mkdir(parents=True, exist_ok=True)
            generate(folder, args.rows // ROWS_A_STAY)
        for task in args.tasks:
            measure(task, folder)
