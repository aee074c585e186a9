"""What does each part of the default generator earn? Leaves out one at a time, on twelve tables.

    python benchmarks/ablation.py OPEN_DATA --scorer SCRIPT --out FILE.json

SCRIPT is the benchmark's scorer of tables, for the nine cohorts, which get the default settings. icu48, the prize table
and simulated HIV patients get a short fit on some of their stays, and the sequence detector compares its sample with
the others. What FILE already holds is not run again.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import as_saved
from generator_tables import COHORTS, cohort_table, drafted, icu48, load_scorer, prize
from sequence_detector import detection_auc

import diffusion
from healthgym_env.simulation.hiv_reference import reference_cohort

WITHOUT = {
    "nothing": {},
    "regressions": {"regression_steps": 0},
    "network": {"epochs": 0},
    "denoiser": {"passes": 0},
    "followers": {"follows": 1},
    "calibration": {"calibration_rounds": 0},
    "LSTM": {"memory": 0},
    "lags": {"lags": 0},
    "pairs": {"pairs": 0},
    "returns": {"earlier": 0},
}
NEED_TIME = ("LSTM", "lags", "pairs", "returns")
LARGE = {"icu48": icu48, "prize": prize, "hiv": lambda _: reference_cohort(4200, seed=0)}
SHORT_FIT = {"epochs": 9, "batch_rows": 1024, "regression_steps": 80, "calibration_rows": 80_000}
TRAINING_ROWS = 72_000


def measure(name: str, part: str, args: argparse.Namespace) -> dict[str, float]:
    if name in LARGE:
        cohort = LARGE[name](args.open_data)
        train, others = cohort.split(1 - TRAINING_ROWS / len(cohort.values))
        model = diffusion.fit(train, progress=False, **SHORT_FIT | WITHOUT[part])
        return {"loss": model.card["held_out_loss"], "detector": detection_auc(others, model.sample(3000))}
    table = cohort_table(args.open_data, name)
    model = diffusion.fit(drafted(table, "id", COHORTS[name]), progress=False, **WITHOUT[part])
    scores = load_scorer(args.scorer).score(table, as_saved(model.sample(10_000)), "id", COHORTS[name])
    return {key: scores[key] for key in ("association_kept", "inside_interval", "spread_kept")}


def summary(found: dict[str, dict[str, float]], part: str) -> dict[str, float]:
    cohorts = pd.DataFrame(found.get(f"{name}, without {part}", found[f"{name}, without nothing"]) for name in COHORTS)
    row = {
        "association error": (cohorts["association_kept"] - 1).abs().mean(),
        "inside interval": cohorts["inside_interval"].mean(),
        "spread error": np.log(cohorts["spread_kept"]).abs().mean(),
    }
    return row | {f"{name} {key}": value for name in LARGE for key, value in found[f"{name}, without {part}"].items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("open_data", type=Path, metavar="OPEN_DATA")
    parser.add_argument("--scorer", type=Path, required=True, metavar="SCRIPT")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    args = parser.parse_args()
    found = json.loads(args.out.read_text("utf-8")) if args.out.exists() else {}
    for name in (*LARGE, *COHORTS):
        for part in WITHOUT:
            key, is_flat = f"{name}, without {part}", name in COHORTS and COHORTS[name] is None
            if key not in found and not (is_flat and part in NEED_TIME):
                found[key] = {score: round(value, 4) for score, value in measure(name, part, args).items()}
                args.out.write_text(json.dumps(found, indent=1) + "\n", "utf-8")
    print(pd.DataFrame({part: summary(found, part) for part in WITHOUT}).T.round(3).to_string())
