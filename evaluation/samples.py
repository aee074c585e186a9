"""Sets of whole people, and the pair of them that a metric compares."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from evaluation.columns import Column
from evaluation.encoding import Encoded
from evaluation.errors import applies_if, require


def some(places: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` of them, at random and in their order."""
    return places if len(places) <= count else np.sort(rng.choice(places, count, replace=False))


class Sample:
    """Some stays of an encoded cohort, in rising order. One person's stays are always drawn together."""

    def __init__(self, encoded: Encoded, stays: np.ndarray | None = None) -> None:
        self.encoded = encoded
        self.stays = np.arange(len(encoded.cohort)) if stays is None else stays
        self.cache: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.stays)

    @cached_property
    def people(self) -> np.ndarray:
        """Each stay's person, numbered from 0. (stays,)"""
        return np.unique(self.encoded.cohort.people[self.stays], return_inverse=True)[1]

    @property
    def size(self) -> int:
        """The number of people."""
        return int(self.people.max(initial=-1)) + 1

    @cached_property
    def rows(self) -> np.ndarray:
        return self.encoded.cohort.rows_of(self.stays)

    @cached_property
    def moves(self) -> np.ndarray:
        """The rows that have a next one."""
        return np.delete(self.rows, np.cumsum(self.encoded.cohort.lengths[self.stays]) - 1)

    def readings(self, column: Column) -> np.ndarray:
        values, counted = self.encoded.values[column.place], self.encoded.counted[column.place]
        if len(self) < len(self.encoded.cohort):
            values, counted = values[self.rows], counted[self.rows]
        return values if counted.all() else values[counted]

    def first(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """Each stay's first value, and whether it is a reading. 2 x (stays,)"""
        rows = self.encoded.cohort.starts[self.stays]
        return self.encoded.values[column.place, rows], self.encoded.counted[column.place, rows]

    def with_people(self, count: int, rng: np.random.Generator) -> Sample:
        """At most `count` people, at random."""
        return Sample(self.encoded, self.stays[rng.permutation(self.size)[self.people] < count])

    def split(self, stays: int, rng: np.random.Generator) -> tuple[Sample, Sample]:
        """Random people until they have that many stays, and everyone else."""
        turn = rng.permutation(self.size)[self.people]
        chosen = turn <= np.searchsorted(np.cumsum(np.bincount(turn)), stays)
        return Sample(self.encoded, self.stays[chosen]), Sample(self.encoded, self.stays[~chosen])


@dataclass(eq=False)
class Pair:
    """`other` is synthetic or, for a floor, a second real sample. Models are tested on `holdout`."""

    real: Sample
    other: Sample
    holdout: Sample | None = None
    target: str | None = None
    seed: tuple[int, ...] = (0,)
    cache: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.sides = (self.real, self.other)
        self.task, self.columns = self.real.encoded.task, self.real.encoded.columns

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own, so that no figure depends on which others were computed."""
        return np.random.default_rng([*self.seed, zlib.crc32(purpose.encode())])

    def vectors(self, count: int, purpose: str) -> list[np.ndarray]:
        """Equally many random rows of each side, at most `count`. 2 x (rows, width)"""
        count, rng = min(count, *(len(side.rows) for side in self.sides)), self.rng(purpose)
        return [side.encoded.vectors(some(side.rows, count, rng)) for side in self.sides]

    def needs_people(self, count: int) -> None:
        require(min(side.size for side in self.sides) >= count, f"needs at least {count} people on each side")

    def needs_time(self) -> None:
        applies_if(self.task.time, "the table has one row a patient")
        require(all(len(side.moves) for side in self.sides), "needs stays of more than one row")

    def needs_actions(self) -> None:
        applies_if(self.task.actions, "the task has no actions")
        self.needs_time()
