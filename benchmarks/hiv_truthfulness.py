"""Is HIV a sequential problem, and does the learned environment rank policies as the reference simulator does?

Scores 32 policies in both, prints a Markdown table and the checks, and exits with 1 if one fails.
"""

import argparse
import sys

import gymnasium as gym
import numpy as np
from scipy.stats import spearmanr

import healthgym_env
from healthgym_env.policies.rules import Switching

# Fixed before any model was trained: regimens in order of use, failure in copies/mL, and months of patience.
RULES = {
    "guideline": Switching((11, 15, 5), 200, 6),
    "four lines": Switching((11, 9, 15, 6), 200, 4),
    "EFV first, late": Switching((1, 15, 7), 1000, 6),
    "eager": Switching((3, 5, 15), 50, 2),
    "NNRTIs only": Switching((0, 1, 2), 200, 6),
    "weak and reluctant": Switching((4, 19, 23), 10_000, 12),
}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="hiv", help="a model of the reference cohort (default: the shipped one)")
    parser.add_argument("--patients", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1, help="the shipped model was trained on the patients of seed 0")
    arguments = parser.parse_args()

    reference, learned = gym.make("HealthGym-HIV-Reference-v0"), gym.make("HealthGym-HIV-v0", model=arguments.model)
    task = reference.unwrapped.task
    fixed = {
        f"{action}: {', '.join(task.decode_action(action, labels=True).values())}": action
        for action in range(task.action_count)
    }
    policies = {**fixed, "clinician": "clinician", "random": "random", **RULES}
    truth, belief = (
        {
            name: healthgym_env.rollout(policy, env, arguments.patients, arguments.seed)
            for name, policy in policies.items()
        }
        for env in (reference, learned)
    )
    ranked = sorted(policies, key=lambda name: -truth[name].value.mean)
    true, believed = (np.array([found[name].value.mean for name in ranked]) for found in (truth, belief))

    print("| Policy | Reference (95% interval) | Learned (95% interval) |\n|---|---|---|")
    for name in ranked:
        print(f"| {name} | {truth[name].value:.0f} | {belief[name].value:.0f} |")

    rule, regimen = (next(name for name in ranked if name in kind) for kind in (RULES, fixed))
    over_fixed, over_clinician = truth[rule] - truth[regimen], truth[rule] - truth["clinician"]
    overall, better = (spearmanr(true[:count], believed[:count]).statistic for count in (len(true), len(true) // 2))
    loss = (true[0] - true[believed.argmax()]) / (true[0] - truth["random"].value.mean)
    checks = {
        f"{rule!r} over the best fixed regimen: {over_fixed:.1f}; must be above 0": over_fixed.low > 0,
        f"{rule!r} over the clinician: {over_clinician:.1f}; must be above 0": over_clinician.low > 0,
        f"Spearman, all policies: {overall:.3f}; must be at least 0.8": overall >= 0.8,
        f"Spearman, the better half: {better:.3f}; must be at least 0.6": better >= 0.6,
        f"The learned best, {ranked[believed.argmax()]!r}, loses {loss:.1%} of best minus random; at most 10%": (
            loss <= 0.1
        ),
    }
    print(f"\nMean absolute error of the learned returns: {np.abs(true - believed).mean():.1f}")
    for check, passed in checks.items():
        print("pass" if passed else "FAIL", check)
    return all(checks.values())


if __name__ == "__main__":
    sys.exit(not main())
