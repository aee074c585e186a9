"""A conditional distribution: a decision tree whose every leaf holds class shares among at least MIN_PEOPLE people."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from diffusion.baselines.stored import damaged, read_array
from healthgym_env.disclosure import count_people, is_enough
from healthgym_env.models import ModelFile
from healthgym_env.simulation.noise import choose

MAX_DEPTH = 64
MAX_SHARES = 2**19  # leaves times classes, in one partition

# A proposed tree: None for a leaf, or a function that gives (feature, threshold, tree at or below it, tree above it).
Proposal = Callable[[], tuple[int, int, Any, Any]] | None


@dataclass(frozen=True, eq=False)
class Partition:
    splits: np.ndarray  # (splits, 4) int32: feature, threshold, and two children, each a later split or ~leaf
    shares: np.ndarray  # (leaves, classes) float32

    @staticmethod
    def of(
        proposal: Proposal, context: np.ndarray, targets: np.ndarray, people: np.ndarray, rows: np.ndarray, classes: int
    ) -> Partition:
        """Count the targets of `rows` in the proposed leaves, skipping each split that sets too few people apart."""
        splits: list[list[int]] = []
        counts: list[np.ndarray] = []

        def grow(node: Proposal, rows: np.ndarray, depth: int) -> int:
            while node is not None and depth < MAX_DEPTH and len(splits) * classes < MAX_SHARES:
                feature, threshold, low, high = node()
                above = context[rows, feature] > threshold
                sides = rows[~above], rows[above]
                sizes = np.array([count_people(people[side]) for side in sides])
                if is_enough(sizes).all():
                    place = len(splits)
                    splits.append([feature, threshold])
                    splits[place] += [grow(low, sides[0], depth + 1), grow(high, sides[1], depth + 1)]
                    return place
                node = low if sizes[0] >= sizes[1] else high
            counts.append(np.bincount(targets[rows], minlength=classes))
            return -len(counts)

        grow(proposal, rows[np.argsort(people[rows], kind="stable")], 0)
        shares = np.array(counts) / np.sum(counts, axis=1, keepdims=True)
        return Partition(np.array(splits, dtype=np.int32).reshape(-1, 4), shares.astype(np.float32))

    @staticmethod
    def uniform(classes: int) -> Partition:
        return Partition(np.zeros((0, 4), dtype=np.int32), np.full((1, classes), 1 / classes, dtype=np.float32))

    def leaves(self, context: np.ndarray) -> np.ndarray:
        """(rows, features) -> (rows,)"""
        nodes = np.full(len(context), 0 if len(self.splits) else -1)
        rows = np.flatnonzero(nodes >= 0)
        while len(rows):
            feature, threshold, low, high = self.splits.take(nodes[rows], axis=0).T
            nodes[rows] = np.where(context[rows, feature] > threshold, high, low)
            rows = rows[nodes[rows] >= 0]
        return ~nodes

    def draw(self, context: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return choose(self.shares.take(self.leaves(context), axis=0), rng.random(len(context)))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {f"splits.{name}": self.splits, f"leaves.{name}": self.shares}

    @staticmethod
    def read(file: ModelFile, name: str, features: int, classes: int) -> Partition:
        splits = read_array(file, f"splits.{name}", np.int32, None, 4)
        shares = read_array(file, f"leaves.{name}", np.float32, len(splits) + 1, classes)
        if shares.min() < 0 or shares.max() > 1 or not np.allclose(shares.sum(axis=1), 1, atol=1e-3):
            raise damaged(file, f"leaves.{name}")
        children = splits[:, 2:]
        fits = (splits[:, 0] >= 0) & (splits[:, 0] < features) & (children < len(splits)).all(axis=1)
        if not fits.all() or (children < -len(shares)).any() or _too_deep(children):
            raise damaged(file, f"splits.{name}")
        return Partition(splits, shares)


def _too_deep(children: np.ndarray) -> bool:
    """True of a tree with a cycle, too."""
    nodes = np.arange(min(len(children), 1))
    for _ in range(MAX_DEPTH):
        below = children[nodes].ravel()
        nodes = np.unique(below[below >= 0])
    return len(nodes) > 0
