"""Many patients at once, in one process."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from healthgym_env.envs.base import METADATA, Base, Simulated, checked_seed
from healthgym_env.envs.episodes import Info
from healthgym_env.envs.options import Options
from healthgym_env.envs.replay import ReplayEpisodes
from healthgym_env.errors import HealthGymError

MAX_ENVS = 1_000_000
# Gymnasium 1.0 resets on the next step too, but has no name for it.
_AUTORESET = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP} if hasattr(gym.vector, "AutoresetMode") else {}


class PatientVectorEnv(Base, gym.vector.VectorEnv):
    """The step after an episode ends ignores its action, pays 0 and begins the next, with the options of `reset`."""

    metadata = METADATA | _AUTORESET

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        start: Options | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or not 1 <= num_envs <= MAX_ENVS:
            raise HealthGymError(f"num_envs is a whole number from 1 to {MAX_ENVS:,}, not {num_envs!r}.")
        super().__init__(num_envs, render_mode, start, settings)
        self.num_envs = int(num_envs)
        self.max_episode_steps = max_episode_steps
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._elapsed: np.ndarray = np.zeros(num_envs, dtype=np.int64)
        self._over: np.ndarray = self._places[:0]  # the places whose episodes have just ended

    def reset(self, *, seed: int | None = None, options: Options | None = None) -> tuple[np.ndarray, Info]:
        seed = None if seed is None else checked_seed(seed)
        super().reset(seed=seed)
        self._begin_all(seed, options)
        self._elapsed[:], self._over = 0, self._places[:0]
        return self._observe()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        self._require_reset()
        actions = self._checked(actions)
        if len(over := self._over) < self.num_envs:
            rewards, terminated, truncated = self.episodes.step(actions)
        else:
            rewards, terminated, truncated = (np.zeros(self.num_envs, dtype) for dtype in (float, bool, bool))
        self._elapsed += 1
        if len(over):
            self._begin(over)
            rewards[over] = terminated[over] = truncated[over] = self._elapsed[over] = 0
        if self.max_episode_steps is not None and self.max_episode_steps > 0:  # -1 is Gymnasium's "no limit"
            truncated |= self._elapsed >= self.max_episode_steps
        self._over = np.flatnonzero(terminated | truncated)
        observations, info = self._observe()
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        """Each patient's chart so far."""
        return tuple(self._frame(place) for place in range(self.num_envs)) if self.render_mode else None

    def _observe(self) -> tuple[np.ndarray, Info]:
        observations, info = self.episodes.observe()
        # Gymnasium's "_name" says which environments have the entry "name".
        return observations, info | {f"_{name}": np.ones(self.num_envs, dtype=bool) for name in info}

    def _checked(self, actions: Any) -> np.ndarray:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise HealthGymError(
                f"Give {self.num_envs} whole numbers as actions, not {actions.dtype} of shape {actions.shape}."
            )
        if len(wrong := actions[(actions < 0) | (actions >= self.task.action_count)]):
            self.task.decode_action(wrong[0])  # raises, and names the range
        return actions.astype(np.int64)


class SimulatedVectorEnv(Simulated, PatientVectorEnv):
    pass


class ReplayVectorEnv(PatientVectorEnv):
    episodes_type = ReplayEpisodes
