"""Mini-batches for deep agents, drawn from arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evaluation.policies.experience import Experience


@dataclass(frozen=True, eq=False)
class Batches:
    """Each transition of `experience`, carried on for `spans` steps. All arrays are (transitions,)."""

    experience: Experience
    rewards: np.ndarray  # discounted and summed over the span
    spans: np.ndarray
    weights: np.ndarray  # how often each is drawn

    @staticmethod
    def plain(experience: Experience) -> Batches:
        """One step each, all equally likely: what d3rlpy's own `fit` draws."""
        return Batches(experience, experience.rewards, np.ones_like(experience.rows), np.ones(len(experience)))

    @staticmethod
    def of_decisions(experience: Experience, discount: float, longest: int, change_share: float) -> Batches:
        """For logs in which a treatment mostly goes on, and shows its effect only at a later test.

        A span lasts while the logged action stays the same, up to `longest` steps. Starts and changes of treatment make
        up at least `change_share` of the draws; otherwise an agent hardly sees the rows that it has to learn from.
        """
        holds = np.append((np.diff(experience.rows) == 1) & (np.diff(experience.actions) == 0), False)
        centred = experience.rewards - experience.baseline
        rewards, spans, going = centred.copy(), np.ones_like(experience.rows), np.flatnonzero(holds)
        for step in range(1, longest):
            rewards[going] += discount**step * centred[going + step]
            spans[going] += 1
            going = going[holds[going + step]]
        changes = ~np.roll(holds, 1)
        boost = max(1.0, change_share / (1 - change_share) * (~changes).sum() / changes.sum())
        return Batches(experience, rewards, spans, np.where(changes, boost, 1.0))

    def draw(self, size: int, count: int, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        """The fields of d3rlpy's `TransitionMiniBatch`, as float32 of shape (size, ...)."""
        experience, totals = self.experience, np.cumsum(self.weights)
        frames, actions = experience.log.row_observations, experience.log.cohort.actions
        for _ in range(count):
            picks = np.searchsorted(totals, rng.random(size) * totals[-1])
            rows, spans = experience.rows[picks], self.spans[picks]
            columns = {
                "actions": actions[rows],
                "rewards": self.rewards[picks],
                "next_actions": actions[rows + spans],
                "terminals": experience.terminated[picks + spans - 1],
                "intervals": spans,
            }
            observations = {"observations": frames[rows], "next_observations": frames[rows + spans]}
            yield observations | {name: column.astype(np.float32)[:, None] for name, column in columns.items()}
