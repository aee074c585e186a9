"""Which environment a cohort belongs to."""

from typing import Any

import gymnasium as gym

from healthgym_env.cohort import Cohort
from healthgym_env.registration import ENV_IDS
from healthgym_env.tasks import load_task

LOG_OF = "simulated, a log of "  # a log's source ends with this and its environment's name


def name_of(env: Any) -> str:
    """An unwrapped environment's id, and which of its settings give other patients than the id alone does."""
    if env.spec is None:
        return type(env).__name__
    usual = {"effects": True, "start": None} | gym.spec(env.spec.id).kwargs
    changed = [name for name, value in usual.items() if env.spec.kwargs.get(name, value) != value]
    return env.spec.id + (f" with its own {' and '.join(changed)}" if changed else "")


def env_of(cohort: Cohort) -> str | None:
    """The id of the environment that made a log, or else of a built-in task's; None if no id alone would make it."""
    _, is_log, name = cohort.source.partition(LOG_OF)
    if is_log:
        return name if name in gym.registry else None
    task = cohort.task
    return ENV_IDS[task.name] if task.name in ENV_IDS and task == load_task(task.name) else None
