"""A numeric variable's range, and the rounding of released numbers."""

import math
from collections.abc import Callable

import numpy as np

from healthgym_env.disclosure import (
    tenth_highest,
)


def safe_range(values: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    """From the tenth lowest person's lowest value to the tenth highest person's highest, rounded outwards."""
    low, high = sorted((-tenth_highest(-values, people), tenth_highest(values, people)))
    return rounded(low, high - low, math.floor, 5), rounded(high, high - low, math.ceil, 5)


def rounded(value: float, span: float, direction: Callable[[float], int] = round, coarseness: int = 1) -> float:
    """To two digits of the value or of the `span` that it lies in, whichever is finer, times `coarseness`."""
    if not value:
        return 0.0
    grid = coarseness * 10.0 ** (math.floor(math.log10(min(abs(value), span or math.inf)) + 1e-9) - 1)
    return float(f"{direction(round(value / grid, 6)) * grid:.12g}")
