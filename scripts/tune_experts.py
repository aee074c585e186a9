"""Tune each task's expert: the guideline-like rule, with each setting moved in turn to what earns most.

    python scripts/tune_experts.py [hiv] [hypotension] [sepsis]

Then run build_datasets.py, since the expert sets the scale of scores.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import gymnasium as gym
import msgspec

from healthgym_env import rollout
from healthgym_env.files import write_text
from healthgym_env.policies.reference import EXPERTS
from healthgym_env.policies.rules import GUIDELINES, Switching, Titration
from healthgym_env.registration import ENV_IDS

SEED = 2_000_000  # patients that neither the datasets nor the scores use
FINALISTS, PASSES, REGIMENS_TRIED, LINES = 2, 2, 8, 4

Rule = Switching | Titration
Value = Callable[[Rule, int], float]  # the mean return on so many patients


def alternatives(rule: Rule, setting: str, values: list[Any]) -> list[Rule]:
    if isinstance(rule, Switching) and setting.startswith("line "):
        line = int(setting.removeprefix("line "))
        return [replace(rule, regimens=(*rule.regimens[:line], new, *rule.regimens[line + 1 :])) for new in values]
    return [replace(rule, **{setting: value}) for value in values]


def choices(rule: Rule, shape: tuple[int, ...], value: Value, patients: int) -> Iterator[tuple[str, list[Any]]]:
    """Each setting, and the values to try."""
    if isinstance(rule, Switching):
        best = sorted(range(shape[0] * shape[1]), key=lambda action: -value(Switching((action,)), patients))
        yield from ((f"line {line}", best[:REGIMENS_TRIED]) for line in range(LINES))
        yield from {"failure": [40, 100, 200, 1000], "patience": [1, 3, 6, 9]}.items()
        return
    yield from {
        "lower_above": [70, 80, 90, 100, 120],
        "raise_below": [60, 65, 70, 75, 80, 90],
        "raise_twice_below": [0, 55, 65, 75],
        "usual_fluid": list(range(shape[0])),
        "extra_fluid": list(range(shape[0])),
        "extra_fluid_below": [0, 60, 70, 80],
        "repeat_fluid": [False, True],
        "resuscitation_steps": [0, 3],
    }.items()


def tune(task: str, env: gym.Env, patients: int) -> Rule:
    """Every alternative is tried on `patients`, and the best few on five times as many."""
    value = cache(lambda rule, count: rollout(rule, env, count, SEED).value.mean)
    best = GUIDELINES[task]
    settings = list(choices(best, env.get_wrapper_attr("task").action_shape, value, patients))
    for setting, values in settings * PASSES:
        ranked = sorted(alternatives(best, setting, values), key=lambda rule: -value(rule, patients))
        best = max([best, *ranked[:FINALISTS]], key=lambda rule: value(rule, 5 * patients))
    print(f"{task}: from {value(GUIDELINES[task], 5 * patients):.4g} to {value(best, 5 * patients):.4g} with {best}")
    return best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(ENV_IDS))
    parser.add_argument("--patients", type=int, default=400)
    args = parser.parse_args()
    for name in args.tasks:
        expert = tune(name, gym.make(ENV_IDS[name]), args.patients)
        write_text(EXPERTS / f"{name}.json", msgspec.json.encode(expert).decode() + "\n")
