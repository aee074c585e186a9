"""What an agent learns from: some of a cohort's transitions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from healthgym_env.offline import Transitions


@dataclass(frozen=True, eq=False)
class Experience:
    """Cheap to draw many times from one cohort, since all draws share its observations."""

    log: Transitions
    rows: np.ndarray  # (transitions,) in `log.row_observations`; each leads to the row after it
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @staticmethod
    def of(log: Transitions, stays: np.ndarray | None = None) -> Experience:
        """The transitions of all stays, or of those at the given places."""
        chosen = slice(None) if stays is None else np.flatnonzero(np.isin(log.stays, stays))
        return Experience(log, log.rows[chosen], log.actions[chosen], log.rewards[chosen], log.terminated[chosen])

    @property
    def baseline(self) -> float:
        """What to subtract from every reward, so that values stay small and a stay's end is no shock.

        Where only the horizon terminates a stay, no policy can change its length, so this changes no policy's rank.
        """
        return float(self.rewards.mean()) if self.log.cohort.task.early_end == "censored" else 0.0

    def shuffled(self, rng: np.random.Generator) -> Experience:
        """The same transitions, with rewards that no longer depend on them."""
        return replace(self, rewards=rng.permutation(self.rewards))
