"""How well can the default generator's icu48 patients be told from real ones? Trains and scores several splits.

    python benchmarks/fidelity.py OPEN_DATA --scorer SCRIPT --out DIR --minutes 10

SCRIPT is the benchmark's own scorer, which shares no code with Health Gym. It takes the training, held-out and
synthetic tables, and prints one JSON object. Splits that DIR already has scores for are not run again.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

import healthgym_env

TASK = Path(__file__).parents[1] / "examples" / "icu48.toml"


def run(*arguments: object) -> str:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def scores(split: int, args: argparse.Namespace) -> dict[str, float]:
    folder = args.out / str(split)
    train, holdout, synthetic = (folder / f"{name}.parquet" for name in ("train", "holdout", "synthetic"))
    model, result = folder / "model.hgym", folder / "scores.json"
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        parts = healthgym_env.read_cohort(args.open_data / "benchmark" / "icu48.parquet", TASK).split(0.25, seed=split)
        for part, path in zip(parts, (train, holdout), strict=True):
            part.save(path)
        began = time.monotonic()
        run("-m", "healthgym_env", "train", train, "--task", TASK, "--out", model, "--minutes", args.minutes)
        facts = {"minutes": (time.monotonic() - began) / 60, "updates": healthgym_env.load_model(model).card["updates"]}
        run("-m", "healthgym_env", "sample", model, "--patients", len(parts[0]), "--out", synthetic)
        result.write_text(json.dumps(json.loads(run(args.scorer, train, holdout, synthetic)) | facts), "utf-8")
    return json.loads(result.read_text("utf-8"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("open_data", type=Path, metavar="OPEN_DATA")
    parser.add_argument("--scorer", type=Path, required=True, metavar="SCRIPT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--splits", type=int, nargs="+", default=range(1, 6))
    arguments = parser.parse_args()
    table = pd.DataFrame({split: scores(split, arguments) for split in arguments.splits})
    print(table.assign(mean=table.mean(axis=1), error=table.sem(axis=1)).round(4).to_string())
