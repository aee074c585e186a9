"""What the single and the vector environment have in common: settings, seeds, masks, rendering and cloning."""

import copy
import inspect
import os
from collections.abc import Callable
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from healthgym_env.arguments import checked_seed
from healthgym_env.envs.episodes import Episodes
from healthgym_env.envs.options import Options, checked_options
from healthgym_env.envs.simulated import SimulatedEpisodes
from healthgym_env.errors import HealthGymError
from healthgym_env.models import Model
from healthgym_env.observations import LIMIT
from healthgym_env.simulation.noise import derive, place_keys
from healthgym_env.simulation.patients import Simulator

METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}
USUAL = 0  # the number of the plan that `start` gives


class Base:
    episodes_type: ClassVar[Callable[..., Episodes]]
    np_random: np.random.Generator
    _own_settings: ClassVar[tuple[str, ...]] = ("start", "render_mode", "max_episode_steps")

    def __init__(self, count: int, render_mode: str | None, start: Options | None, settings: dict[str, Any]) -> None:
        if render_mode not in (None, *METADATA["render_modes"]):
            raise HealthGymError(f"render_mode is one of {METADATA['render_modes']}, not {render_mode!r}.")
        self._check_names(settings)
        if not isinstance(model := settings.get("model"), str | os.PathLike | Model | None):
            raise HealthGymError(f"model is a path, a Model or a shipped model's name, not {model!r}.")
        self.render_mode, self.start = render_mode, start
        self.episodes = episodes = type(self).episodes_type(count, render_mode is not None, **settings)
        self.task, self.reward, self.history = episodes.task, episodes.reward, episodes.history
        self.observation_names = episodes.names
        self._plans = {USUAL: episodes.plan(checked_options(start, "start"))}
        self._origins = np.zeros(count, dtype=np.uint64)  # from which each place's episodes get their keys
        self._places, self._begun = np.arange(count), np.zeros(count, dtype=np.int64)

    def action_masks(self) -> np.ndarray:
        """1 for each action that clinicians are seen to take here, as int8. It is advice, and never all 0."""
        self._require_reset()
        return self.episodes.observe()[1]["action_mask"]

    def _check_names(self, settings: dict[str, Any]) -> None:
        parameters = inspect.signature(type(self).episodes_type).parameters.values()
        known = [*(each.name for each in parameters if each.kind is each.KEYWORD_ONLY), *self._own_settings]
        if unknown := [name for name in settings if name not in known]:
            raise HealthGymError(f"This environment has no setting {unknown[0]!r}. It has: {', '.join(known)}.")

    def _spaces(self) -> tuple[gym.spaces.Box, gym.spaces.Discrete]:
        observations = gym.spaces.Box(-LIMIT, LIMIT, (len(self.observation_names),), np.float32)
        return observations, gym.spaces.Discrete(self.task.action_count)

    def _plan_for(self, options: Options) -> Any:
        return self.episodes.plan(options) if options else self._plans[USUAL]

    def _seed(self, places: np.ndarray, seed: int | None) -> None:
        """Without a seed, places that have begun go on to their next patients."""
        if seed is None:
            if self._begun[0]:
                return
            seed = int(self.np_random.integers(2**63))
        self._origins[places], self._begun[places] = place_keys(seed, places), 0

    def _begin(self, places: np.ndarray, plan: Any) -> None:
        self.episodes.begin(places, self._keys(places), plan)
        self._begun[places] += 1

    def _keys(self, places: np.ndarray) -> np.ndarray:
        return derive(self._origins[places], self._begun[places])

    def _require_reset(self) -> None:
        if not self._begun[0]:
            raise HealthGymError("No episode has begun: call reset() first.")

    def _frame(self, place: int) -> Any:
        from healthgym_env.envs import rendering

        self._require_reset()
        chart = rendering.Chart(self.task, *self.episodes.charts(place))
        return rendering.as_text(chart) if self.render_mode == "ansi" else rendering.as_picture(chart)


class Simulated(Base):
    episodes_type = SimulatedEpisodes
    episodes: SimulatedEpisodes

    @property
    def simulator(self) -> Simulator:
        return self.episodes.simulator

    def clone(self, seed: int | None = None) -> Self:
        """The same patient at the same moment with fresh noise, to ask "what if". One seed gives one future.

        `copy.deepcopy` keeps the noise instead.
        """
        self._require_reset()
        shared = (self.simulator, self.task, self.reward, *self._plans.values(), getattr(self, "spec", None))
        twin = copy.deepcopy(self, {id(part): part for part in shared})
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else checked_seed(seed)
        twin._origins = place_keys(seed, self._places)
        twin.episodes.renew_noise(derive(twin._origins, 0))
        return twin
