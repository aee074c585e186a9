"""A numeric variable's range, and the rounding of released numbers."""

import math
from collections.abc import Callable

import numpy as np

from healthgym_env.disclosure.blurring import blur, recording_grid
from healthgym_env.disclosure.people import are_enough, highest_by_person

_TAIL_PEOPLE = 200  # those further in hardly move the end of a tail


def safe_range(values: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    """Where the blurred tails of each person's lowest and highest value end, rounded outwards.

    A limit that enough people sit on stays as it is. The values must be those of enough people.
    """
    (depth, is_floor), (high, is_ceiling) = _upper_end(-values, people), _upper_end(values, people)
    low, high = sorted((0.0 - depth, high))
    return (
        low if is_floor else rounded(low, high - low, math.floor, 5),
        high if is_ceiling else rounded(high, high - low, math.ceil, 5),
    )


def _upper_end(values: np.ndarray, people: np.ndarray) -> tuple[float, bool]:
    """The end of the tail, and whether enough people sit on it."""
    highest = highest_by_person(values, people)[-_TAIL_PEOPLE:]
    end = blur(highest, np.arange(len(highest)), (-np.inf, np.inf), recording_grid(highest)).max()
    return float(end), are_enough(people[values == end])


def rounded(value: float, span: float, direction: Callable[[float], int] = round, coarseness: int = 1) -> float:
    """To two digits of the value or of the `span` that it lies in, whichever is finer, times `coarseness`."""
    if not value:
        return 0.0
    grid = coarseness * 10.0 ** (math.floor(math.log10(min(abs(value), span or math.inf)) + 1e-9) - 1)
    return float(f"{direction(round(value / grid, 6)) * grid:.12g}")
