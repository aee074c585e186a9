"""Counting people, and whether they are enough. `people` gives each row's person, as a number from 0."""

import numpy as np

MIN_PEOPLE = 10


def is_enough(counts: np.ndarray) -> np.ndarray:
    """Whether something may be said about a group of each size."""
    return counts >= MIN_PEOPLE


def count_people(people: np.ndarray) -> int:
    ordered = np.sort(people, kind="stable")  # takes linear time on rows that come person by person
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + (len(ordered) > 0)


def are_enough(people: np.ndarray) -> bool:
    """Whether something may be said about these rows."""
    return count_people(people) >= MIN_PEOPLE


def people_by_level(levels: np.ndarray, people: np.ndarray, count: int) -> np.ndarray:
    """How many people have each of `count` levels. (rows,), (rows,) -> (count,)"""
    pairs = np.sort(people.astype(np.int64) * count + levels)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % count, minlength=count)


def common_values(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The values that enough people share, in rising order."""
    distinct, levels = np.unique(values, return_inverse=True)
    return distinct[is_enough(people_by_level(levels, people, len(distinct)))]


def highest_by_person(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The highest value of each person who has one, in rising order."""
    highest = np.full(people.max() + 1, -np.inf)
    np.maximum.at(highest, people, values.astype(float))
    return np.sort(highest[highest > -np.inf])


def tenth_highest(values: np.ndarray, people: np.ndarray) -> float:
    """Of each person's highest value; the middle one where there are fewer than twenty people."""
    highest = highest_by_person(values, people)
    return float(highest[-min(MIN_PEOPLE, (len(highest) + 1) // 2)])
