"""Start-up time and steps per second of every environment, each in a fresh process, under random actions.

Rates are by the wall clock, so run it on an idle machine.
For the rival: `pip install --no-deps --target FOLDER icu-sepsis`, then `--rival FOLDER`. Prints a Markdown table.
"""

import argparse
import importlib
import json
import subprocess
import sys
import time

IDS = [
    *(f"HealthGym-{task}-v0" for task in ("HIV", "Hypotension", "Sepsis", "HIV-Reference")),
    *(f"HealthGym-{task}-Replay-v0" for task in ("HIV", "Hypotension", "Sepsis")),
]
RIVAL = "Sepsis/ICU-Sepsis-v2"
NUM_ENVS = 1024
REPEATS = 3


def measure(env_id: str, seconds: float, rival: str) -> None:
    """In the child process: announce the first step, then print the median rates, resets included."""
    import gymnasium as gym
    import numpy as np

    if env_id == RIVAL:
        sys.path.append(rival)
    importlib.import_module("icu_sepsis" if env_id == RIVAL else "healthgym_env")
    env = gym.make(env_id)
    env.reset(seed=0)
    env.step(0)
    print(time.process_time(), flush=True)

    envs = gym.make_vec(env_id, NUM_ENVS if env_id != RIVAL else 16)  # Gymnasium's loop gains nothing from more
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    actions = rng.integers(env.action_space.n, size=100).tolist()
    batches = rng.integers(env.action_space.n, size=(10, envs.num_envs))

    def single() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    def vector() -> int:
        # Each end is followed by a call that only begins the next episode, so one call an episode is not counted.
        return sum(int((~(step[2] | step[3])).sum()) for step in map(envs.step, batches))

    rates = []
    for run in (single, vector):
        found = []
        for _ in range(REPEATS):
            steps, began = 0, time.perf_counter()
            while (taken := time.perf_counter() - began) < seconds:
                steps += run()
            found.append(steps / taken)
        rates.append(np.median(found))
    print(json.dumps(rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS)
    parser.add_argument("--seconds", type=float, default=0.7, help=f"for each of {REPEATS} repeats of each rate")
    parser.add_argument("--rival", default="", help="a folder that holds the package icu_sepsis")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return measure(arguments.ids[0], arguments.seconds, arguments.rival)

    print("| Environment | To the first step, CPU s (wall s) | Single, steps/s | Vector, steps/s |\n|---|---|---|---|")
    for env_id in [*arguments.ids, *([RIVAL] if arguments.rival else [])]:
        command = [sys.executable, __file__, env_id, "--child", f"--seconds={arguments.seconds}"]
        began = time.perf_counter()
        with subprocess.Popen([*command, f"--rival={arguments.rival}"], stdout=subprocess.PIPE) as child:
            cpu = child.stdout.readline()
            first_step = time.perf_counter() - began
            rates = child.stdout.readline()
        if child.returncode:
            sys.exit(f"{env_id} failed.")
        single, vector = json.loads(rates)
        print(f"| {env_id} | {float(cpu):.2f} ({first_step:.2f}) | {single:,.0f} | {vector:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
