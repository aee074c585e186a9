"""What the single and the vector environment have in common: settings, seeds, masks, rendering and cloning."""

import copy
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from healthgym_env.envs.episodes import Episodes
from healthgym_env.envs.options import Options
from healthgym_env.envs.simulated import SimulatedEpisodes
from healthgym_env.errors import HealthGymError
from healthgym_env.observations import LIMIT
from healthgym_env.simulation.noise import patient_keys
from healthgym_env.simulation.patients import Simulator

METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}
_UNSEEDED = -1


class Base:
    episodes_type: ClassVar[Callable[..., Episodes]]
    np_random: np.random.Generator

    def __init__(self, count: int, render_mode: str | None, start: Options | None, settings: dict[str, Any]) -> None:
        if render_mode not in (None, *METADATA["render_modes"]):
            raise HealthGymError(f"render_mode is one of {METADATA['render_modes']}, not {render_mode!r}.")
        self.render_mode, self.start = render_mode, start
        self.episodes = episodes = type(self).episodes_type(count, render_mode is not None, **settings)
        self.task, self.reward, self.history = episodes.task, episodes.reward, episodes.history
        self.observation_names = episodes.names
        self._usual_plan = self._plan = episodes.plan(start or {})
        self._seed = _UNSEEDED
        self._places, self._begun = np.arange(count), np.zeros(count, dtype=np.int64)

    def action_masks(self) -> np.ndarray:
        """1 for each action that clinicians are seen to take here, as int8. It is advice, and never all 0."""
        self._require_reset()
        return self.episodes.observe()[1]["action_mask"]

    def _spaces(self) -> tuple[gym.spaces.Box, gym.spaces.Discrete]:
        observations = gym.spaces.Box(-LIMIT, LIMIT, (len(self.observation_names),), np.float32)
        return observations, gym.spaces.Discrete(self.task.action_count)

    def _begin_all(self, seed: int | None, options: Options | None) -> None:
        self._plan = self.episodes.plan(options) if options else self._usual_plan
        if seed is not None or self._seed == _UNSEEDED:
            self._seed = int(self.np_random.integers(2**63)) if seed is None else seed
            self._begun[:] = 0
        self._begin(self._places)

    def _begin(self, places: np.ndarray) -> None:
        self.episodes.begin(places, self._keys(places), self._plan)
        self._begun[places] += 1

    def _keys(self, places: np.ndarray) -> np.ndarray:
        return patient_keys(self._seed, places, self._begun[places])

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
        shared = (self.simulator, self.task, self.reward, self._plan, self._usual_plan, getattr(self, "spec", None))
        twin = copy.deepcopy(self, {id(part): part for part in shared})
        twin._seed = int(np.random.default_rng().integers(2**63)) if seed is None else checked_seed(seed)
        twin.episodes.renew_noise(patient_keys(twin._seed, self._places))
        return twin


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise HealthGymError(f"A seed is one whole number from 0, not {seed!r}.")
    return int(seed)
