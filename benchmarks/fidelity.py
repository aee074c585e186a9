"""How well can the default generator's icu48 patients be told from real ones? Trains and scores several splits.

    python benchmarks/fidelity.py OPEN_DATA --scorer SCRIPT --out DIR

SCRIPT is the benchmark's own scorer, which shares no code with Health Gym. It takes the training, held-out and
synthetic tables, and prints one JSON object. Splits that DIR already has scores for are not run again.
"""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path

import pandas as pd
from generator_tables import ICU48_TASK as TASK
from generator_tables import icu48
from sequence_detector import detection_auc

import healthgym_env


def run(*arguments: object) -> str:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def scores(split: int, args: argparse.Namespace) -> dict[str, float]:
    folder = args.out / str(split)
    train, holdout, synthetic = (folder / f"{name}.parquet" for name in ("train", "holdout", "synthetic"))
    model, result = folder / "model.hgym", folder / "scores.json"
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        parts = icu48(args.open_data).split(0.25, seed=split)
        for part, path in zip(parts, (train, holdout), strict=True):
            part.save(path)
        began = cpu_seconds()
        run(
            "-m", "healthgym_env", "train", train, "--task", TASK, "--out", model, *(f"--set={own}" for own in args.set)
        )
        facts = {"cpu_seconds": cpu_seconds() - began, "updates": healthgym_env.load_model(model).card["updates"]}
        run("-m", "healthgym_env", "sample", model, "--patients", len(parts[0]), "--out", synthetic)
        facts["sequence_auc"] = detection_auc(parts[1], healthgym_env.read_cohort(synthetic, TASK))
        result.write_text(json.dumps(json.loads(run(args.scorer, train, holdout, synthetic)) | facts), "utf-8")
    return json.loads(result.read_text("utf-8"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("open_data", type=Path, metavar="OPEN_DATA")
    parser.add_argument("--scorer", type=Path, required=True, metavar="SCRIPT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE")
    parser.add_argument("--splits", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    table = pd.DataFrame({split: scores(split, arguments) for split in arguments.splits})
    print(table.assign(mean=table.mean(axis=1), error=table.sem(axis=1)).round(4).to_string())
