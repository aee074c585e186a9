"""One patient at a time."""

import operator
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np

from healthgym_env.arguments import checked_seed
from healthgym_env.envs.base import METADATA, Base, Simulated
from healthgym_env.envs.episodes import Info
from healthgym_env.envs.options import Options, checked_options
from healthgym_env.envs.replay import ReplayEpisodes
from healthgym_env.errors import HealthGymError
from healthgym_env.simulation.noise import derive

_BLOCK = 64


class PatientEnv(Base, gym.Env):
    """`start` holds the options of every `reset` that is given none."""

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, start: Options | None = None, **settings: Any) -> None:
        super().__init__(1, render_mode, start, settings)
        self.observation_space, self.action_space = self._spaces()
        self._running = False

    def reset(self, *, seed: int | None = None, options: Options | None = None) -> tuple[np.ndarray, Info]:
        seed = None if seed is None else checked_seed(seed)
        plan = self._plan_for(checked_options(options))
        super().reset(seed=seed)
        self._seed(self._places, seed)
        self._begin(self._places, plan)
        self._running = True
        return self.episodes.observe_one()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        if not self._running:
            self._require_reset()
            raise HealthGymError("The episode is over: call reset() before the next step.")
        try:
            action = operator.index(action)
        except TypeError:
            raise HealthGymError(f"An action is one whole number, not {action!r}: see task.encode_action.") from None
        if not 0 <= action < self.task.action_count:
            self.task.decode_action(action)  # raises, and names the range
        reward, terminated, truncated = self.episodes.step_one(action)
        self._running = not (terminated or truncated)
        observation, info = self.episodes.observe_one()
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        return super().action_masks()[0]

    def _keys(self, places: np.ndarray) -> np.ndarray:
        block, place = divmod(self._begun.item(), _BLOCK)
        return _block_of_keys(self._origins.item(), block)[place : place + 1].copy()

    def render(self) -> Any:
        """The patient's chart so far, as text or as a picture (height, width, 3)."""
        return self._frame(0) if self.render_mode else None


class SimulatedEnv(Simulated, PatientEnv):
    """Responds to actions. Takes `model`, `reward`, `history` and `effects`."""


class ReplayEnv(PatientEnv):
    """Walks logged stays. Takes `data` and its `task`, or a `model` to sample `patients` from; `reward`; `history`."""

    episodes_type = ReplayEpisodes


@lru_cache(maxsize=256)
def _block_of_keys(origin: int, block: int) -> np.ndarray:
    """Many episodes' keys take no longer than one, and one takes as long as a short replayed stay."""
    return derive(np.array([origin], dtype=np.uint64), block * _BLOCK + np.arange(_BLOCK))
