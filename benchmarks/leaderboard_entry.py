"""Train and sample one generator for `leaderboard.py`, which runs this in a process of its own.

usage: leaderboard_entry.py FOLDER NAME GENERATOR SECONDS STAYS

It reads the tables in FOLDER, and writes NAME.parquet and NAME.json there. The rivals' Python has no Health Gym, so
each generator imports what it needs, before the clock starts.

The process keeps to one core, and every time limit reads its CPU clock. On an idle machine that is the wall clock; on
a busy one it keeps the budgets equal.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

Sampler = Callable[[int], Any]
Fit = Callable[[], tuple[Sampler, dict[str, Any]]]  # gives the sampler, and facts about the training

PAR_EPOCHS = 128  # its makers' default; an epoch is one update on all the stays


def ours(folder: Path, generator: str, seconds: float) -> Fit:
    import sklearn.tree  # noqa: F401
    import torch

    import diffusion
    import healthgym_env
    from healthgym_env.models import generator as find_generator

    torch.optim.Adam([torch.zeros(1)])  # the first optimiser imports much of torch
    find_generator(generator)
    time.monotonic = time.process_time
    cohort = healthgym_env.read_cohort(folder / "train.parquet", task=folder / "task.toml")

    def fit() -> tuple[Sampler, dict[str, Any]]:
        minutes, updates = (seconds / 60, None) if seconds else (None, 0)
        model = diffusion.fit(cohort, generator=generator, minutes=minutes, updates=updates, progress=False)
        return model.sample, {"updates": model.card["updates"], "settings": model.file.settings}

    return fit


def argn(table: pd.DataFrame, layout: dict[str, Any], seconds: float) -> Fit:
    """One model for what is fixed in a stay, and one for the rows given that. Its preprocessing is not charged."""
    from mostlyai.engine import TabularARGN
    from mostlyai.engine._tabular import training

    training.time = SimpleNamespace(time=time.process_time)
    stays = table.groupby("stay", as_index=False)[layout["fixed"]].first()
    rows = table.drop(columns=layout["fixed"])

    def model(frame: pd.DataFrame, seconds: float, **context: Any) -> Any:
        levels = {name: "TABULAR_NUMERIC_DISCRETE" for name in frame if name in layout["levels"]}
        return TabularARGN(tgt_encoding_types=levels, max_training_time=seconds / 60, random_state=0, **context).fit(
            frame
        )

    def fit() -> tuple[Sampler, dict[str, Any]]:
        of_stays = model(stays[layout["fixed"]], 0.05 * seconds)
        of_rows = model(rows, 0.95 * seconds, ctx_data=stays, ctx_primary_key="stay", tgt_context_key="stay")

        def sample(count: int) -> pd.DataFrame:
            context = of_stays.sample(count).assign(stay=range(count))
            return of_rows.sample(ctx_data=context).astype(float).merge(context.astype(float), on="stay")

        progress = pd.read_csv(next(Path(of_rows.workspace_dir).rglob("progress-messages.csv"))).iloc[-1]
        return sample, {"updates": int(progress["steps"]), "epochs": float(progress["epoch"])}

    return fit


def par(table: pd.DataFrame, layout: dict[str, Any], seconds: float) -> Fit:
    """It has no time limit, so it keeps its epochs and takes as many stays as fit. Timing that is not charged."""
    from sdv.metadata import Metadata
    from sdv.sequential import PARSynthesizer

    kinds = {name: "categorical" if name in layout["levels"] else "numerical" for name in table} | {"stay": "id"}
    columns = {name: {"sdtype": kind} for name, kind in kinds.items()}
    metadata = Metadata.load_from_dict({"tables": {"rows": {"columns": columns, "sequence_key": "stay"}}})

    def train(stays: int, epochs: int) -> tuple[Any, float]:
        started = time.process_time()
        model = PARSynthesizer(metadata, context_columns=layout["fixed"], epochs=epochs, cuda=False)
        model.fit({"rows": table[table["stay"] < stays]})
        return model, time.process_time() - started

    train(2, 1)
    counts, costs = [2], [0.0]
    while costs[-1] < seconds and counts[-1] <= table["stay"].max():
        counts.append(max(8, counts[-1] * 3 // 2))
        costs.append((train(counts[-1], 3)[1] - train(counts[-1], 1)[1]) / 2 * PAR_EPOCHS)
    stays = round(np.interp(seconds, costs, counts))

    def fit() -> tuple[Sampler, dict[str, Any]]:
        model = train(stays, PAR_EPOCHS)[0]
        return lambda count: model.sample_sequences(count)["rows"], {"updates": PAR_EPOCHS, "trained_stays": stays}

    return fit


RIVALS = {"argn": argn, "par": par}


def main(folder: Path, name: str, generator: str, seconds: float, stays: int) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if generator in RIVALS:
        layout = json.loads((folder / "layout.json").read_text(encoding="utf-8"))
        fit = RIVALS[generator](pd.read_parquet(folder / "blanked.parquet"), layout, seconds)
    else:
        fit = ours(folder, generator, seconds)
    started = time.process_time()
    sample, facts = fit()
    fitted = time.process_time()
    drawn = sample(stays)
    sampled = time.process_time()
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))[0]
    frame = drawn if generator in RIVALS else drawn.to_frame()
    frame.to_parquet(folder / f"{name}.parquet")
    facts |= {
        "budget_s": seconds,
        "training_s": fitted - started,
        "sampled_stays": stays,
        "rows_per_s": len(frame) / (sampled - fitted),
        "peak_mb": int(peak) / 1024,
    }
    (folder / f"{name}.json").write_text(json.dumps(facts), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], float(sys.argv[4]), int(sys.argv[5]))
