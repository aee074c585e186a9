"""How far off-policy estimates fall from the truth. Prints Markdown tables.

`ward` measures bias and coverage where values are exact. A task's name measures errors against rollouts.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from evaluation.ope import ValueEstimates, estimate_values, ward
from evaluation.ope.estimators import NAMES
from healthgym_env import collect, load_cohort, reference_policy, rollout
from healthgym_env.policies.policy import Policy, View, decide
from healthgym_env.tasks import BUILT_IN

WARD_POLICIES = {"near": (0.2, 0.7, 0.5), "farther": (0.1, 0.9, 0.2), "far": (0, 1, 0)}
FIRST_WARD_SEED = 1000  # the logs of lower seeds were used in designing the intervals
# HIV clinicians seldom change anything, so it takes a larger factor to move them.
NEAR_ODDS = {"hiv": 3.0, "hypotension": 1.5, "sepsis": 1.5}


@dataclass(frozen=True)
class Nudged(Policy):
    """The clinician, with the odds of the guideline's action multiplied by `odds`."""

    guideline: Policy
    odds: float

    def act(self, view: View, memory: object) -> tuple[np.ndarray, object]:
        advice, memory = decide(self.guideline, view, memory)
        weights = view.clinician_probs * self.odds**advice
        return weights / weights.sum(axis=1, keepdims=True), memory


def by_estimator(runs: list[ValueEstimates], field: str) -> np.ndarray:
    """(estimators, runs)"""
    return np.array([[getattr(estimate, field) for _, estimate in run.items()] for run in runs]).T


def ward_table(patients: int, seeds: int) -> None:
    policies = [ward.policy(chances) for chances in WARD_POLICIES.values()]
    logs = (ward.log(patients, FIRST_WARD_SEED + seed) for seed in range(seeds))
    runs = [estimate_values(log, policies, reward=ward.reward) for log in logs]
    print(f"\nThe ward: {seeds:,} logs of {patients:,} stays.\n")
    print("| Policy | Exact | Estimator | Mean | RMS error | Coverage | Flagged |\n" + "|---" * 7 + "|")
    for place, (name, chances) in enumerate(WARD_POLICIES.items()):
        exact, own = ward.exact_value(chances), [run[place] for run in runs]
        fields = (by_estimator(own, field) for field in ("value", "low", "high", "flagged"))
        for estimator, values, low, high, flagged in zip(NAMES, *fields, strict=True):
            error, covered = np.sqrt(np.mean((values - exact) ** 2)), np.mean((low <= exact) & (exact <= high))
            print(
                f"| {name} | {exact:.3f} | {estimator} | {values.mean():.3f} | {error:.3f} | {covered:.1%} "
                f"| {flagged.mean():.0%} |"
            )


def task_table(task: str, patients: int, logs: int) -> None:
    guideline = reference_policy(task, "guideline")
    policies = {"near": Nudged(guideline, NEAR_ODDS[task]), "far": guideline}
    truths = [rollout(policy, task, 5 * patients, seed=logs).value for policy in policies.values()]
    runs: dict[str, list[list[ValueEstimates]]] = {}
    for seed in range(logs):
        log = collect("clinician", task, patients, seed)
        cohorts = {
            "exact": log,
            "estimated": replace(log, action_probs=None),
            "cohort": load_cohort(task, patients, seed),
        }
        for kind, cohort in cohorts.items():
            runs.setdefault(kind, []).append(estimate_values(cohort, list(policies.values()), seed=seed))

    print(f"\n{task}: RMS error over {logs} logs of {patients:,} stays; * where flagged in most, - where undefined.\n")
    print(f"| Data | Policy | True value | Logged mean | {' | '.join(NAMES)} |\n" + "|---" * 8 + "|")
    for kind, found in runs.items():
        for place, (name, truth) in enumerate(zip(policies, truths, strict=True)):
            own = [run[place] for run in found]
            values = np.vstack([[run.logged for run in own], by_estimator(own, "value")])
            errors = np.sqrt(np.mean((values - truth.mean) ** 2, axis=1))
            flags = [False, *(by_estimator(own, "flagged").mean(axis=1) > 0.5)]
            cells = ["-" if np.isnan(e) else f"{e:.2f}" + " *" * bool(f) for e, f in zip(errors, flags, strict=True)]
            print(
                f"| {kind} | {name} | {truth.mean:.2f} ± {truth.high - truth.mean:.2f} | {' | '.join(cells)} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=("ward", *BUILT_IN), default=("ward", *BUILT_IN))
    parser.add_argument("--patients", type=int, default=2000, help="in each log")
    parser.add_argument("--logs", type=int, default=3, help="for each task")
    parser.add_argument("--seeds", type=int, default=1000, help="logs of the ward")
    arguments = parser.parse_args()
    for name in arguments.only:
        if name == "ward":
            ward_table(arguments.patients, arguments.seeds)
        else:
            task_table(name, arguments.patients, arguments.logs)
