"""A cohort as a d3rlpy dataset. Importing this module imports d3rlpy, which takes seconds."""

import numpy as np
from d3rlpy.constants import ActionSpace
from d3rlpy.dataset import Episode, InfiniteBuffer, ReplayBuffer

from healthgym_env.cohort import Cohort
from healthgym_env.offline.arrays import transitions
from healthgym_env.rewards import RewardLike


def to_d3rlpy(cohort: Cohort, reward: RewardLike = None, history: int = 1) -> ReplayBuffer:
    """One episode for each stay of two rows or more, with the task's whole action space."""
    found = transitions(cohort, reward, history)
    actions = cohort.actions[:, None].copy()
    rewards = np.zeros((len(actions), 1), dtype=np.float32)
    rewards[found.rows, 0] = found.rewards

    # d3rlpy makes a transition of every row of a terminal episode. Of one that timed out it takes the last row as the
    # final observation only, so that row stays, with no reward.
    terminal = cohort.task.is_terminal(cohort.lengths)
    stays = np.flatnonzero(cohort.lengths > 1)
    spans = map(slice, cohort.starts[stays], (cohort.ends + ~terminal)[stays])
    episodes = [
        Episode(found.row_observations[span], actions[span], rewards[span], terminated)
        for span, terminated in zip(spans, terminal[stays].tolist(), strict=True)
    ]
    return ReplayBuffer(
        InfiniteBuffer(),
        episodes=episodes,
        observation_signature=episodes[0].observation_signature,
        action_signature=episodes[0].action_signature,
        reward_signature=episodes[0].reward_signature,
        action_space=ActionSpace.DISCRETE,
        action_size=cohort.task.action_count,
    )
