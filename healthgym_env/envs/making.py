"""An environment from any of the things that name one."""

import os
from pathlib import Path
from typing import Any, TypeGuard

import gymnasium as gym

from healthgym_env.errors import HealthGymError
from healthgym_env.models import Model, ModelLike
from healthgym_env.registration import ENV_IDS, REFERENCE


def names_env(env: Any) -> TypeGuard[ModelLike]:
    """Whether it is for `make_env`, and no environment yet."""
    return isinstance(env, str | os.PathLike | Model)


def make_env(env: ModelLike, **settings: Any) -> gym.Env:
    """From an id, a built-in task's name, a model or a model's path, with `settings` for `gym.make`."""
    if not isinstance(env, str) or _names_model(env):
        if "model" in settings:
            raise HealthGymError(f"{env} is a model already, so leave model= out.")
        return gym.make("HealthGym-Custom-v0", model=env, **settings)
    try:
        return gym.make(ENV_IDS.get(env, env), **settings)
    except (gym.error.Error, ModuleNotFoundError) as error:  # Gymnasium imports whatever precedes a colon
        raise HealthGymError(
            f"{env!r} is no model file, no environment id, nor one of {', '.join(ENV_IDS)}: {error}"
        ) from None


def _names_model(name: str) -> bool:
    if name in ENV_IDS or name in gym.registry:
        return False
    return name == REFERENCE or name.endswith(".hgym") or Path(name).is_file()
