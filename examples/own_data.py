"""From a hospital's export to a model, an environment with your own reward, and a d3rlpy dataset.

The export is simulated here, with the usual mess: a title, semicolons, decimal commas, day-first dates, rows in no
order, "m" beside "M", "NA", "<5", and columns that must never leave the building.

    python examples/own_data.py [--out DIR] [--updates N]
"""

import argparse
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import healthgym_env
from healthgym_env.cli import main as cli


def write_export(path: Path, people: int = 300) -> None:
    """Invented ward stays in which insulin lowers the next glucose reading."""
    rng = np.random.default_rng(0)
    rows = []
    for person in range(people):
        born = pd.Timestamp("1940-01-01") + pd.Timedelta(days=int(rng.integers(18_000)))
        sex, usual = rng.choice(["F", "M"]), rng.normal(11, 2)
        for stay in range(rng.integers(1, 3)):
            time = pd.Timestamp("2023-01-01") + pd.Timedelta(minutes=int(rng.integers(500_000)))
            glucose = usual + rng.normal(2, 2)
            ward = rng.choice(["Médecine", "Surgery", "Burns"], p=[0.6, 0.39, 0.01])
            for _ in range(rng.integers(4, 16)):
                insulin = 2 * int(rng.integers(1, 4)) if glucose + rng.normal(0, 3) > 10 else 0
                crp = round(rng.lognormal(3, 1))
                rows.append(
                    {
                        "Stay": f"A{person:04}-{stay}",
                        "Patient no": 7_100_000 + 37 * person,
                        "Charted": f"{time:%d/%m/%Y %H:%M}",
                        "Name": f"Invented Person {person}",
                        "Born": f"{born:%d/%m/%Y}",
                        "Age": 2023 - born.year,
                        "Sex": sex.lower() if rng.random() < 0.1 else sex,
                        "Ward": ward,
                        "Glucose": round(glucose, 1),
                        "CRP": rng.choice(["", "NA", str(crp) if crp >= 5 else "<5"]),
                        "Insulin": insulin or "",
                        "Note": f"Seen in bay {rng.integers(99)} at {time:%H:%M}",
                    }
                )
                glucose = max(2.0, glucose + 0.3 * (usual - glucose) - 0.4 * insulin + rng.normal(0, 0.8))
                time += pd.Timedelta(minutes=int(rng.integers(240, 290)))
    table = pd.DataFrame(rows).sample(frac=1, random_state=0).to_csv(index=False, sep=";", decimal=",")
    path.write_text(f"Glucose audit\n\n{table}", encoding="utf-8", newline="")


def in_range(row, action, next_row, done):
    """1 for glucose from 4 to 10 mmol/L, and -5 below that. Each argument holds a batch of patients."""
    glucose = next_row["Glucose"]
    return np.where(glucose < 4, -5.0, glucose <= 10)


def healthgym(*arguments: object) -> None:
    """The same as typing the command."""
    print("\n$ healthgym", *arguments)
    if code := cli([str(argument) for argument in arguments]):
        sys.exit(code)


def main(out: Path, updates: int) -> None:
    out.mkdir(parents=True, exist_ok=True)
    export, task, model = out / "export.csv", out / "task.toml", out / "ward.hgym"
    write_export(export)

    healthgym("init", export, "--id", "Stay", "--time", "Charted", "--step", "4h", "--out", task)
    # The one edit, which you would make in an editor.
    task.write_text(task.read_text("utf-8").replace("actions = []", 'actions = ["Insulin"]'), "utf-8")
    healthgym("split", export, "--task", task, "--out", out)
    healthgym("train", out / "train.csv", "--task", task, "--out", model, "--updates", updates)
    healthgym("sample", model, "--patients", 1_000, "--out", out / "synthetic.csv")

    # From here on, only the model file is needed.
    env = gym.make("HealthGym-Custom-v0", model=str(model), reward=in_range)
    env.reset(seed=0)
    action, rewards, ended = env.unwrapped.task.encode_action({"Insulin": 2}), [], False
    while not ended:
        _, reward, terminated, truncated, _ = env.step(action)
        rewards.append(reward)
        ended = terminated or truncated
    print(f"\nOne synthetic patient on 2 units: a return of {sum(rewards):g} in {len(rewards)} steps.")

    dataset = healthgym_env.load_cohort(model, patients=500).to_d3rlpy(reward=in_range)
    print(f"A d3rlpy dataset of {dataset.transition_count:,} transitions.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("own_data"))
    parser.add_argument("--updates", type=int, default=1_000)
    main(**vars(parser.parse_args()))
