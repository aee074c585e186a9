"""The parts of an environment that policies are run against, without stepping it one patient at a time."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from healthgym_env.envs.base import Simulated
from healthgym_env.envs.making import make_env, names_env
from healthgym_env.errors import HealthGymError
from healthgym_env.models import ModelLike, Subgroup
from healthgym_env.offline.provenance import name_of
from healthgym_env.rewards import Reward
from healthgym_env.simulation.patients import Simulator

EnvLike = gym.Env | gym.vector.VectorEnv | ModelLike

# Wrappers that only watch. Any other may change what the agent sees or earns, and we would be leaving it out.
_WATCHERS = {"PassiveEnvChecker", "OrderEnforcing", "RecordEpisodeStatistics", "RecordVideo", "Monitor"}


@dataclass(frozen=True)
class Stage:
    simulator: Simulator
    reward: Reward
    history: int
    static: Subgroup | None
    name: str


def stage_of(env: EnvLike, **settings: Any) -> Stage:
    """From an environment, or from what `make_env` takes."""
    if names_env(env):
        env = make_env(env, **settings)
    elif settings:
        raise HealthGymError(f"The environment is already made: give {', '.join(settings)} to gym.make instead.")

    inner = _unwrapped(env)
    start = inner.start or {}
    if set(start) - {"static"} or getattr(inner, "max_episode_steps", None) is not None:
        raise HealthGymError("A batched run plays whole stays, so it takes no logged start and no max_episode_steps.")
    return Stage(inner.simulator, inner.reward, inner.history, start.get("static"), name_of(inner))


def _unwrapped(env: Any) -> Simulated:
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        if type(env).__name__ not in _WATCHERS:
            raise HealthGymError(
                f"A batched run cannot apply the wrapper {type(env).__name__}. Use the environment's history= and "
                "reward=, or do the wrapper's work in the policy."
            )
        env = env.env
    if not isinstance(env, Simulated):
        raise HealthGymError(
            f"{env} is not a Health Gym environment that responds to actions. A replay environment pays the logged "
            "reward whatever the agent does, so its return scores no policy."
        )
    return env
