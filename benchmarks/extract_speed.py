"""Time and peak memory of `healthgym extract` on a made-up MIMIC-IV download: hosp/ and icu/, as .csv.gz.

The large tables have all of their real columns. Every stay meets the cohorts' rules, and half of the chart's and
laboratory's rows are items that the extractor wants. Needs a Unix system.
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

STAYS_A_PART = 200
CHARTED = [220052, 220050, 220051, 220045, 220210, 220277, 220181, 225668, 223834, 226732]
TESTED = [50971, 50983, 50912, 51265, 50885, 50813, 50820, 51222, 51301, 51006]
START = "TIMESTAMP '2100-01-01'"
TIME = f"{START} + to_minutes((hash(i) % 2880)::INT)"
IDS = "s subject_id, s hadm_id, s stay_id"
# Each table's rows a stay, and its columns in terms of the row `i` and the stay `s`.
TABLES = {
    "icu/icustays": (
        1,
        f"{IDS}, 'Medical Intensive Care Unit (MICU)' first_careunit, {START} intime, intime + INTERVAL 2 DAY outtime",
    ),
    "hosp/patients": (1, "s subject_id, 'F' gender, 60 anchor_age, 2100 anchor_year"),
    "hosp/admissions": (1, "s hadm_id, NULL deathtime, 0 hospital_expire_flag"),
    "hosp/microbiologyevents": (17, f"s subject_id, {START} chartdate, {TIME} charttime"),
    "hosp/prescriptions": (
        130,
        f"s subject_id, {TIME} starttime, if(i % 10 = 0, 'Vancomycin', 'Sodium Chloride 0.9%') drug, 'IV' route",
    ),
    "icu/outputevents": (
        50,
        f"""{IDS}, 17000 caregiver_id, {TIME} charttime, charttime storetime, 226559 itemid,
        100 "value", 'ml' valueuom""",
    ),
    "icu/inputevents": (
        100,
        f"""{IDS}, 17000 caregiver_id, {TIME} starttime, starttime + INTERVAL 1 HOUR endtime, endtime storetime,
        [221906, 225158, 225943, 220949][1 + i % 4] itemid, 50 amount, if(i % 4 = 0, 'mg', 'ml') amountuom,
        if(i % 4 = 0, 0.1, 50) rate, if(i % 4 = 0, 'mcg/kg/min', 'mL/hour') rateuom, i orderid, i linkorderid,
        '01-Drips' ordercategoryname, '02-Fluids (Crystalloids)' secondaryordercategoryname,
        'Main order parameter' ordercomponenttypedescription, 'Continuous Med' ordercategorydescription,
        80 patientweight, 250 totalamount, 'ml' totalamountuom, 0 isopenbag, 0 continueinnextdept,
        'FinishedRunning' statusdescription, 50 originalamount, 50 originalrate""",
    ),
    "hosp/labevents": (
        1200,
        f"""i labevent_id, s subject_id, s hadm_id, i // 10 specimen_id,
        coalesce({TESTED}[1 + i % {2 * len(TESTED)}], 52100 + i % 97) itemid, NULL order_provider_id, {TIME} charttime,
        charttime storetime, (10 + hash(-i) % 70) / 10 "value", (10 + hash(-i) % 70) / 10 valuenum, 'mg/dL' valueuom,
        1 ref_range_lower, 5 ref_range_upper, NULL flag, 'STAT' priority,
        if(i % 9 = 0, 'Hemolysed, "slightly".', NULL) AS comments""",
    ),
    "icu/chartevents": (
        3500,
        f"""{IDS}, 17000 caregiver_id, {TIME} charttime, charttime storetime,
        coalesce({CHARTED}[1 + i % {2 * len(CHARTED)}], 224000 + i % 97) itemid,
        if(itemid = 226732, 'Nasal cannula', (40 + hash(-i) % 80)::TEXT) "value",
        if(itemid = 226732, NULL, 40 + hash(-i) % 80) valuenum, 'mmHg' valueuom, 0 warning""",
    ),
}
ROWS_A_STAY = sum(rows for rows, _ in TABLES.values())


def generate(folder: Path, stays: int) -> None:
    part = folder / "part"
    for name, (each, columns) in TABLES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(folder / f"{name}.csv.gz", "wb", compresslevel=1) as table:
            for first in range(0, stays, STAYS_A_PART):
                rows = f"range({first * each}, {min(first + STAYS_A_PART, stays) * each}) t(i)"
                query = f"SELECT {columns} FROM (SELECT i, i // {each} AS s FROM {rows})"
                duckdb.sql(query).write_csv(str(part), header=first == 0)
                table.write(part.read_bytes())
    part.unlink()


def measure(task: str, folder: Path) -> None:
    command = ["extract", task, "--source", "mimic4", str(folder), "--out", str(folder / "cohort.parquet")]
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
        if not (folder / "icu" / "chartevents.csv.gz").exists():
            generate(folder, args.rows // ROWS_A_STAY)
        for task in args.tasks:
            measure(task, folder)
