"""Save tiny models of simulated patients, and record what they hold and draw, with the code of release 0.1.0.

`files/` is this script's output, but for its `ward`, `clinic` and `survey` tasks. It stands for the files that users
saved with that release, so never remake it with later code. To repeat it, from the root of a checkout:

    git worktree add ../release 7429c46
    PYTHONPATH=../release python tests/released/make.py
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import msgspec
import numpy as np
import pandas as pd

import diffusion
import healthgym_env

FILES = Path(__file__).with_name("files")
STEPWISE = {"updates": 300, "width": 16, "memory": 8, "denoiser_width": 8, "passes": 2, "batch_rows": 512}
MODELS = {
    "ward-stepwise": STEPWISE,
    "ward-unet": {"updates": 300, "width": 12, "passes": 4},
    "ward-gan": {"updates": 200, "width": 12},
    "ward-trees": {"updates": 1000},
    "ward-bayes": {"updates": 1000},
    "clinic-stepwise": STEPWISE,
    "survey-stepwise": STEPWISE,
}
# Episodes under one constant action: the model, the action, and whether the declared effects apply.
EPISODES = {
    "ward-untreated": ("ward-stepwise", 0, True),
    "ward-treated": ("ward-stepwise", 5, True),
    "ward-as-learned": ("ward-stepwise", 5, False),
    "clinic-treated": ("clinic-stepwise", 1, True),
}
PATIENTS = 2000


def ward_table(rng, stays=1000):
    """Frail patients have low pressures, get more pressor and die more often. The pressor itself does nothing."""
    lengths = rng.integers(2, 7, stays)
    stay = np.repeat(np.arange(stays), lengths)
    rows, frailty = len(stay), rng.normal(size=stays)
    diastolic = np.round(55 - 6 * frailty[stay] + rng.normal(0, 3, rows))
    systolic = diastolic + np.round(rng.normal(45, 6, rows))
    level = np.digitize(frailty[stay] + rng.normal(0, 0.7, rows), [0, 1])
    oxygen_set = rng.random(rows) < 0.4

    def blanked(values, share):
        return np.where(rng.random(len(values)) < share, np.nan, values)

    table = pd.DataFrame(
        {
            "stay": stay,
            "hour": 2 * np.concatenate([np.arange(length) for length in lengths]),
            "age": blanked(np.round(60 + 10 * frailty + rng.normal(0, 5, stays)).clip(18, 100), 0.1)[stay],
            "site": rng.choice(["north", "south", "île"], stays, p=[0.6, 0.3, 0.1])[stay],
            "diastolic": diastolic,
            "mean": np.round((systolic + 2 * diastolic) / 3),
            "systolic": blanked(systolic, 0.1),
            "lactate": blanked(np.exp(0.4 * frailty[stay] + rng.normal(0.3, 0.2, rows)).round(1), 0.6),
            "alertness": 3 - np.digitize(frailty[stay] + rng.normal(0, 0.5, rows), [0.3, 1.2]),
            "pressor": np.choose(level, [0, rng.integers(1, 10, rows), rng.integers(10, 21, rows)]),
            "oxygen": np.where(oxygen_set, rng.random(rows) < 0.2 + 0.3 * level, np.nan),
            "oxygen set": oxygen_set.astype(int),
            "fluid": np.where(rng.random(rows) < 0.2 + 0.3 * level, 50 * rng.integers(1, 11, rows), np.nan),
            "died": (frailty + rng.normal(0, 0.7, stays) > 0.6).astype(int)[stay],
            "cost": (5 * lengths + rng.integers(0, 10, stays))[stay],
        }
    )
    table["oxygen"] = table.groupby("stay")["oxygen"].ffill().fillna(0)
    return table.assign(given=table.groupby("stay")["pressor"].cumsum())


def clinic_table(rng, stays=600):
    """Drug B lowers the next visit's marker."""
    lengths = rng.integers(1, 7, stays)
    stay = np.repeat(np.arange(stays), lengths)
    drug, sex = rng.choice(["A", "B", "C"], len(stay)), rng.integers(1, 3, stays // 2).repeat(2)
    after_b = (np.roll(drug, 1) == "B") & (np.roll(stay, 1) == stay)
    marker = (40 + 10 * sex + rng.normal(0, 4, stays))[stay] - 15 * after_b + rng.normal(0, 2, len(stay))
    day = rng.integers(7, 60, len(stay)).cumsum()
    return pd.DataFrame(
        {"stay": stay, "person": stay // 2, "day": day, "sex": sex[stay], "marker": marker.round(1), "drug": drug}
    )


def fields_of(value):
    """A task as plain values, with the fields that are at their defaults too."""
    if isinstance(value, msgspec.Struct):
        return {name: fields_of(field) for name, field in msgspec.structs.asdict(value).items()}
    return [fields_of(part) for part in value] if isinstance(value, tuple) else value


def contents_of(model):
    arrays = {
        name: f"{array.dtype}{list(array.shape)} {hashlib.sha256(array.tobytes()).hexdigest()[:12]}"
        for name, array in model.file.arrays.items()
    }
    kind, settings = model.file.kind, model.file.settings
    return {"kind": kind, "task": fields_of(model.task), "card": model.card, "settings": settings, "arrays": arrays}


def play(model, action, effects, patients, seed):
    """One episode of each patient, as a table of what the agent is told on each step."""
    env = gym.make_vec("HealthGym-Custom-v0", patients, model=model, effects=effects, reward=survival)
    _, info = env.reset(seed=seed)
    names = env.unwrapped.observation_names
    rewards, terminated, truncated = np.zeros((3, patients), dtype=bool)
    running, steps = np.ones(patients, dtype=bool), []
    while running.any():
        step = pd.DataFrame(info["values"], columns=names).assign(
            stay=np.arange(patients),
            reward=rewards.astype(float),
            terminated=terminated,
            usual=info["clinician_probs"][:, action].round(2),
        )
        steps.append(step[running])
        running &= ~(terminated | truncated)
        _, rewards, terminated, truncated, info = env.step(np.full(patients, action))
    return pd.concat(steps).sort_values("stay", kind="stable", ignore_index=True)


def survival(row, action, next_row, done):
    return done * (1 - 2 * next_row["died"]) if "died" in next_row else -next_row["marker"]


def save_table(table, name):
    table.to_parquet(FILES / f"{name}.parquet", index=False, compression="brotli", compression_level=11)


def save_json(value, name):
    lines = [f"{json.dumps(key)}: {json.dumps(part, sort_keys=True)}" for key, part in value.items()]
    (FILES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main():
    release = Path(healthgym_env.__file__).parents[1]
    if 'version = "0.1.0"' not in (release / "pyproject.toml").read_text(encoding="utf-8"):
        sys.exit(f"{release} is not release 0.1.0.")
    rng = np.random.default_rng(0)
    tables = {"ward": ward_table(rng), "clinic": clinic_table(rng)}
    tables["survey"] = tables["ward"].drop_duplicates("stay")

    for name, settings in MODELS.items():
        task, generator = name.split("-")
        cohort = healthgym_env.read_cohort(tables[task], FILES / f"{task}.toml")
        diffusion.fit(cohort, 0, generator=generator, progress=False, **settings).save(FILES / f"{name}.hgym")
        model = healthgym_env.load_model(FILES / f"{name}.hgym")
        save_json(contents_of(model), name)
        save_table(model.sample(PATIENTS, seed=0).to_frame(), name)
    for name, (model, action, effects) in EPISODES.items():
        save_table(play(FILES / f"{model}.hgym", action, effects, PATIENTS, seed=0), name)

    for name in ("hiv", "hypotension", "sepsis"):
        shutil.copy(release / "healthgym_env" / "tasks" / f"{name}.toml", FILES)
    with tempfile.TemporaryDirectory() as folder:
        tables["ward"].to_csv(Path(folder) / "ward.csv", index=False)
        options = ["--id", "stay", "--time", "hour", "--out", Path(folder) / "draft.toml"]
        subprocess.run(
            [sys.executable, "-P", "-m", "healthgym_env", "init", Path(folder) / "ward.csv", *options], check=True
        )
        shutil.copy(Path(folder) / "draft.toml", FILES)
    save_json({path.name: fields_of(healthgym_env.load_task(path)) for path in sorted(FILES.glob("*.toml"))}, "tasks")


if __name__ == "__main__":
    main()
