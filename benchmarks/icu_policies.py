"""What treatment does in the two ICU environments. Prints the Markdown tables of their pages."""

import argparse

import numpy as np
from scipy.stats import ks_2samp

import healthgym_env
from healthgym_env.policies import collect, reference_names, rollout

PRESSURE = {"hypotension": "MAP", "sepsis": "MeanBP"}
REWARDS = {"hypotension": ("hypotension", "hypotension_dose_penalty"), "sepsis": ("sepsis",)}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def header(*cells: object) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def policies(task: str, reward: str, patients: int) -> None:
    results = {name: rollout(name, task, patients, reward=reward) for name in reference_names(task)}
    guideline = results["guideline"]
    header(f"Policy, under `{reward}`", "Return", "Guideline's gain over it", *guideline.outcomes, "Rows a stay")
    for name, result in sorted(results.items(), key=lambda item: item[1].value.mean):
        gain = "" if result is guideline else f"{guideline - result:.2f}"
        rates = (f"{rate:.1%}" for rate in result.outcomes.values())
        row(f"`{name}`", f"{result.value:.2f}", gain, *rates, f"{result.length.mean:.1f}")


def dose_response(task: str, patients: int) -> None:
    """The first action ids hold one vasopressor level each, and no fluid."""
    doses = healthgym_env.load_task(task).actions[-1].level_names
    header("Mean pressure at a sustained dose of", *doses)
    for effects in (True, False):
        logs = [collect(level, task, patients, effects=effects) for level in range(len(doses))]
        row(f"`effects={effects}`", *(f"{log.column(PRESSURE[task])[log.steps > 0].mean():.1f}" for log in logs))


def clinician_against_samples(task: str, patients: int) -> None:
    """Doses are compared by bin, since an environment delivers each bin's named dose."""
    model = healthgym_env.load_model(task)
    sample = model.sample(patients, seed=1)
    names = [variable.name for variable in sample.task.declared if not variable.is_lagged]
    others = {
        "Following `clinician_probs`, effects off": collect("clinician", task, patients, seed=2, effects=False),
        "A second sample": model.sample(patients, seed=3),
    }
    header("Against `sample`", "Worst variable's KS statistic", "Largest gap in an action's share")
    for label, other in others.items():
        worst = max(ks_2samp(sample.column(name), other.column(name), method="asymp").statistic for name in names)
        shares = [np.bincount(c.actions, minlength=c.task.action_count) / len(c.actions) for c in (sample, other)]
        row(label, f"{worst:.3f}", f"{np.abs(np.subtract(*shares)).max():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=2000)
    count = parser.parse_args().patients
    for name, rewards in REWARDS.items():
        for chosen in rewards:
            policies(name, chosen, count)
        dose_response(name, count // 4)
        clinician_against_samples(name, count)
