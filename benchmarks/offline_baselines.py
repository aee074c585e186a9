"""Score every reference policy, and every agent on every stored dataset, and write the tables of docs/baselines.md.

python benchmarks/offline_baselines.py [TASK|ppo ...] [--seeds N] [--updates N] [--patients N] [--page FILE]
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from evaluation.policies import AGENTS, train_agent
from healthgym_env import load_dataset, normalized_score, rollout
from healthgym_env.files import write_text
from healthgym_env.offline.stored import POLICIES, VERSION
from healthgym_env.policies import Rollout, reference_names
from healthgym_env.registration import ENV_IDS

ROOT = Path(__file__).parents[1]
PLACES = {"hiv": ".0f", "hypotension": ".2f", "sepsis": ".2f"}


def table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def describe(task: str, name: str, result: Rollout, rivals: dict[str, Rollout]) -> dict[str, str]:
    return {
        "Policy": name,
        "Score": f"{normalized_score(task, result.value.mean):z.0f}",
        "Return": f"{result.value:z{PLACES[task]}}",
        **{f"Gain over {n}": f"{result - r:z{PLACES[task]}}" if n != name else "" for n, r in rivals.items()},
        **{outcome: f"{rate.mean:.1%}" for outcome, rate in result.outcomes.items()},
        "Outside the mask": f"{result.outside:.0%}",
    }


def tables(task: str, seeds: int, updates: int | None, patients: int) -> str:
    env = gym.make(ENV_IDS[task])
    references = {name: rollout(name, env, patients) for name in reference_names(task)}
    rivals = {name: references[name] for name in ("clinician", "never") if name in references}
    rows = [describe(task, name, result, rivals) for name, result in references.items()]
    scores = {agent: {"Agent": agent} for agent in AGENTS}
    for policy in tqdm(POLICIES, desc=task):
        log = load_dataset(f"{task}/{policy}-{VERSION}")
        for agent in AGENTS:
            budget = None if agent == "tabular" else updates
            results = [rollout(train_agent(log, agent, seed=s, updates=budget), env, patients) for s in range(seeds)]
            score = normalized_score(task, np.array([result.value.mean for result in results]))
            scores[agent][policy] = f"{score.mean():z.0f}" + (f" ± {score.std(ddof=1):.0f}" if seeds > 1 else "")
            if policy == "clinician":
                rows.append(describe(task, f"{agent} on the clinician dataset", results[0], rivals))
    method = f"Scores by dataset, from {seeds} training seed{'s (± their SD)' * (seeds > 1)} and {patients:,} patients:"
    return "\n\n".join([method, table(list(scores.values())), "In full, at training seed 0:", table(rows)])


def ppo() -> str:
    printed = subprocess.check_output([sys.executable, ROOT / "examples/online_ppo.py"], text=True)
    return f"```text\n{printed}```"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*ENV_IDS, "ppo"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--updates", type=int, help="for the deep agents; by default, as train_agent has it")
    parser.add_argument("--patients", type=int, default=2000)
    parser.add_argument("--page", type=Path, default=ROOT / "docs/baselines.md")
    args = parser.parse_args()
    for name in args.tasks:
        start, end = f"<!-- {name} tables -->", f"<!-- end of {name} tables -->"
        before, _, after = re.split(f"{start}|{end}", args.page.read_text(encoding="utf-8"))
        found = ppo() if name == "ppo" else tables(name, args.seeds, args.updates, args.patients)
        write_text(args.page, f"{before}{start}\n{found}\n{end}{after}")
        print(found)
