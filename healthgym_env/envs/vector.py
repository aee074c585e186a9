"""Many patients at once, in one process."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from healthgym_env.arguments import checked_count, checked_seed
from healthgym_env.envs.base import METADATA, USUAL, Base, Simulated
from healthgym_env.envs.episodes import Info
from healthgym_env.envs.options import Options, checked_options
from healthgym_env.envs.replay import ReplayEpisodes
from healthgym_env.errors import HealthGymError
from healthgym_env.simulation.noise import place_keys

Seeds = int | Sequence[int | None] | None

MAX_ENVS = 1_000_000
# Gymnasium 1.0 resets on the next step too, but has no name for it.
_AUTORESET = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP} if hasattr(gym.vector, "AutoresetMode") else {}


class PatientVectorEnv(Base, gym.vector.VectorEnv):
    """The step after an episode ends ignores its action, pays 0 and begins the next, with the options of `reset`."""

    metadata = METADATA | _AUTORESET
    _own_settings = (*Base._own_settings, "num_envs")

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        start: Options | None = None,
        **settings: Any,
    ) -> None:
        self.num_envs = checked_count("num_envs", num_envs, MAX_ENVS)
        unlimited = max_episode_steps in (None, -1)  # -1 is Gymnasium's "no limit"
        self.max_episode_steps = None if unlimited else checked_count("max_episode_steps", max_episode_steps)
        super().__init__(self.num_envs, render_mode, start, settings)
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._elapsed: np.ndarray = np.zeros(num_envs, dtype=np.int64)
        self._over: np.ndarray = self._places[:0]  # the places whose episodes have just ended
        self._plan_of: np.ndarray = np.full(num_envs, USUAL)  # the number of each place's plan

    def reset(self, *, seed: Seeds = None, options: Options | None = None) -> tuple[np.ndarray, Info]:
        """One seed gives place i the patient i of `rollout`. A list gives each place a single environment's patients.

        `options["reset_mask"]`, (num_envs,) bool, resets those places alone.
        """
        options = dict(checked_options(options))
        mask = self._checked_mask(options.pop("reset_mask", np.ones(self.num_envs, dtype=bool)))
        shared, own = self._checked_seeds(seed)
        plan, places = self._plan_for(options), np.flatnonzero(mask)

        super().reset(seed=shared)
        self._seed(places, shared)
        for place, own_seed in own.items():
            if mask[place]:
                self._origins[place], self._begun[place] = place_keys(own_seed, np.zeros(1)).item(), 0
        self._begin(places, plan)
        self._keep_plan(places, plan)
        self._elapsed[places], self._over = 0, self._over[~mask[self._over]]
        return self._observe(mask)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        self._require_reset()
        actions = self._checked(actions)
        if len(over := self._over) < self.num_envs:
            rewards, terminated, truncated = self.episodes.step(actions)
        else:
            rewards, terminated, truncated = (np.zeros(self.num_envs, dtype) for dtype in (float, bool, bool))
        self._elapsed += 1
        if len(over):
            self._begin_again(over)
            rewards[over] = terminated[over] = truncated[over] = self._elapsed[over] = 0
        if self.max_episode_steps is not None:
            truncated |= self._elapsed >= self.max_episode_steps
        self._over = np.flatnonzero(terminated | truncated)
        observations, info = self._observe(np.ones(self.num_envs, dtype=bool))
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        """Each patient's chart so far."""
        return tuple(self._frame(place) for place in range(self.num_envs)) if self.render_mode else None

    def _keep_plan(self, places: np.ndarray, plan: Any) -> None:
        """For these places' later episodes. Plans that no place has any more are dropped."""
        number = USUAL if plan is self._plans[USUAL] else max(self._plans) + 1
        self._plans[number], self._plan_of[places] = plan, number
        self._plans = {kept: self._plans[kept] for kept in (USUAL, *np.unique(self._plan_of).tolist())}

    def _begin_again(self, places: np.ndarray) -> None:
        numbers = self._plan_of[places]
        for number, plan in self._plans.items():
            if len(own := places[numbers == number]):
                self._begin(own, plan)

    def _observe(self, mask: np.ndarray) -> tuple[np.ndarray, Info]:
        observations, info = self.episodes.observe()
        # Gymnasium's "_name" says which environments have the entry "name".
        return observations, info | {f"_{name}": mask.copy() for name in info}

    def _checked_mask(self, mask: Any) -> np.ndarray:
        mask = np.asarray(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise HealthGymError(f"reset_mask is {self.num_envs} booleans, of which one or more are True, not {mask}.")
        if not mask.all() and not self._begun[0]:
            raise HealthGymError("No episode has begun: reset every place before you pass reset_mask.")
        return mask

    def _checked_seeds(self, seed: Any) -> tuple[int | None, dict[int, int]]:
        """The seed of the whole batch, or those of single places."""
        if not np.ndim(seed):
            return None if seed is None else checked_seed(seed), {}
        if len(seed) != self.num_envs:
            raise HealthGymError(f"Give one seed, or a list of {self.num_envs}; this one has {len(seed)}.")
        return None, {place: checked_seed(own) for place, own in enumerate(seed) if own is not None}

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
