"""Health Gym: reinforcement learning on patient data that cannot be shared. Importing it registers the environments."""

from importlib import import_module
from typing import Any

from healthgym_env.errors import HealthGymError, Notice
from healthgym_env.registration import register_environments

# Imported on first use, so that `gym.make` pays for neither pandas nor anything else that it does not need.
_HOMES = {
    "Cohort": "cohort",
    "Task": "tasks",
    "load_task": "tasks",
    "load_cohort": "models",
    "load_model": "models",
    "read_cohort": "tables",
    "draft_task": "tables",
    "fetch": "official",
    "load_dataset": "offline",
    "normalized_score": "offline",
    "collect": "policies",
    "to_arrays": "offline",
    "to_minari": "offline",
    "from_minari": "offline",
    "as_policy": "policies",
    "reference_policy": "policies",
    "rollout": "policies",
}
__all__ = ["HealthGymError", "Notice"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


register_environments()
