"""Does an agent trained on the synthetic HIV cohort keep the gain of one trained on the cohort that it copies?

Each agent is scored in the reference simulator. Prints a Markdown table, and exits with 1 if BCQ keeps under 90%.
"""

import argparse
import sys

import numpy as np

import healthgym_env
from evaluation.policies import AGENTS, train_agent
from healthgym_env.simulation.hiv_reference import reference_cohort

REFERENCE = "HealthGym-HIV-Reference-v0"
STAYS = 8916
TRIAL_SEED = 2  # the model learned from the patients of seed 0, and the agents' settings were chosen on those of seed 1


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="hiv", help="a model of the reference cohort (default: the shipped one)")
    parser.add_argument("--agents", nargs="+", default=["bcq"], choices=AGENTS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--patients", type=int, default=2000, help="on whom each agent is scored")
    arguments = parser.parse_args()

    def value(policy: object) -> float:
        return healthgym_env.rollout(policy, REFERENCE, arguments.patients, TRIAL_SEED).value.mean

    source, clinician = reference_cohort(STAYS, seed=0), value("clinician")
    model = healthgym_env.load_model(arguments.model)
    gains = {agent: np.empty((2, arguments.seeds)) for agent in arguments.agents}
    for seed in range(arguments.seeds):
        cohorts = source, model.sample(STAYS, seed)
        for agent, table in gains.items():
            table[:, seed] = [value(train_agent(cohort, agent, seed=seed)) - clinician for cohort in cohorts]

    print(f"Gain over the clinician's {clinician:.1f}: the mean, and the range over {arguments.seeds} seeds.\n")
    print("| Agent | Trained on the reference cohort | Trained on synthetic copies | Kept |\n|---|---|---|---|")
    kept = {agent: copy.mean() / own.mean() if own.min() > 0 else np.nan for agent, (own, copy) in gains.items()}
    for agent, table in gains.items():
        cells = " | ".join(f"{row.mean():.1f} ({row.min():.1f} to {row.max():.1f})" for row in table)
        print(f"| {agent} | {cells} | {'no sure gain to keep' if np.isnan(kept[agent]) else f'{kept[agent]:.0%}'} |")
    return bool(kept.get("bcq", 1) >= 0.9)


if __name__ == "__main__":
    sys.exit(not main())
