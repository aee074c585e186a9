"""A cohort as a d3rlpy dataset. Importing this module imports d3rlpy, which takes seconds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from d3rlpy.constants import ActionSpace
from d3rlpy.dataset import Episode, InfiniteBuffer, ReplayBuffer, Transition, TransitionMiniBatch

from healthgym_env.cohort import Cohort
from healthgym_env.offline.arrays import Transitions, transitions
from healthgym_env.rewards import RewardLike


def to_d3rlpy(cohort: Cohort, reward: RewardLike = None, history: int = 1) -> ReplayBuffer:
    """One episode for each stay of two rows or more, with the task's whole action space."""
    return CohortBuffer(transitions(cohort, reward, history))


class CohortBuffer(ReplayBuffer):
    """Gives the batches that `ReplayBuffer` would, but by indexing arrays: row by row, they take half of a fit."""

    def __init__(self, found: Transitions) -> None:
        cohort = found.cohort
        self._rows, self._terminated, self._observations = found.rows, found.terminated, found.row_observations
        self._actions = cohort.actions[:, None].copy()
        self._rewards = np.zeros((len(self._actions), 1), dtype=np.float32)
        self._rewards[found.rows, 0] = found.rewards

        # d3rlpy makes a transition of every row of a terminal episode. Of one that timed out it takes the last row as
        # the final observation only, so that row stays, with no reward.
        terminal = cohort.task.is_terminal(cohort.lengths)
        stays = np.flatnonzero(cohort.lengths > 1)
        spans = map(slice, cohort.starts[stays], (cohort.ends + ~terminal)[stays])
        episodes = [
            Episode(self._observations[span], self._actions[span], self._rewards[span], terminated)
            for span, terminated in zip(spans, terminal[stays].tolist(), strict=True)
        ]
        super().__init__(
            InfiniteBuffer(),
            episodes=episodes,
            observation_signature=episodes[0].observation_signature,
            action_signature=episodes[0].action_signature,
            reward_signature=episodes[0].reward_signature,
            action_space=ActionSpace.DISCRETE,
            action_size=cohort.task.action_count,
        )

    def sample_transition_batch(self, batch_size: int) -> TransitionMiniBatch:
        if self.transition_count != len(self._rows):  # online training has added to it
            return super().sample_transition_batch(batch_size)
        picks = np.random.randint(len(self._rows), size=batch_size)  # noqa: NPY002 - the generator of `d3rlpy.seed`
        rows, ended = self._rows[picks], self._terminated[picks, None]
        return TransitionMiniBatch(
            observations=self._observations[rows],
            actions=self._actions[rows].astype(np.float32),
            rewards=self._rewards[rows],
            next_observations=np.where(ended, 0, self._observations[rows + 1]),
            next_actions=np.where(ended, 0, self._actions[rows + 1]).astype(np.float32),
            terminals=ended.astype(np.float32),
            intervals=np.ones((batch_size, 1), dtype=np.float32),
            transitions=_Picked(self, picks),
        )


class _Picked(Sequence[Transition]):
    """A batch's transitions one by one, which few algorithms ask for."""

    def __init__(self, dataset: ReplayBuffer, picks: np.ndarray) -> None:
        self._dataset, self._picks = dataset, picks

    def __len__(self) -> int:
        return len(self._picks)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return _Picked(self._dataset, self._picks[place])
        return self._dataset.transition_picker(*self._dataset.buffer[self._picks[place]])
