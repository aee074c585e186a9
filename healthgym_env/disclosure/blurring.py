"""Replace the values that only a few people have, so that a model may store what is left."""

from decimal import Decimal

import numpy as np

from healthgym_env.disclosure.knots import find_knots
from healthgym_env.disclosure.readings import Readings, rank_edges

_DIGITS = 4  # kept of numbers that lie on no grid
_TRIMMED = 0.1  # of the values at each end say nothing about the grid, so that no extreme decides it


def blur(values: np.ndarray, people: np.ndarray, bounds: tuple[float, float], grid: float) -> np.ndarray:
    """Values in the same order and with nearly the same distribution, none a rare person's own. (n,), (n,) -> (n,)

    A value that ten people share stays. The others keep only their rank: they are read off the line through
    `find_knots`, and rounded to `grid`. All end within `bounds`, which are all that is used of under ten people.
    """
    distinct, places, rows = np.unique(values, return_inverse=True, return_counts=True)
    readings, edges = Readings.of(distinct, places, people), rank_edges(rows)
    if readings.reach() is None:
        return on_grid(np.interp(np.cumsum(rows) - rows / 2, [0, len(values)], bounds), grid, bounds)[places]
    ranks, heights = np.array(find_knots(readings, edges[0], edges[-1])).T
    line = np.interp((edges[:-1] + edges[1:]) / 2, ranks, heights)

    # Rounding must carry no value onto a common one, which would swell its share, nor past one that is off the grid.
    common = np.r_[-np.inf, np.unique(readings.values[readings.common]), np.inf]
    floors, ceilings = common[np.searchsorted(common, line, "right") - 1], common[np.searchsorted(common, line)]
    apart = line.clip(floors + 0.51 * grid, ceilings - 0.51 * grid)
    if readings.winsorised().values[0] > 0:  # nor onto a zero that nobody has
        apart = np.maximum(apart, grid)
    return on_grid(apart, grid, bounds).clip(floors, ceilings).clip(*bounds)[places]


def recording_grid(values: np.ndarray) -> float:
    """The power of ten that nearly all values are multiples of, or one that keeps about four digits."""
    ordered = np.sort(values[values != 0])
    if not len(ordered):
        return 1.0
    trimmed = min(int(np.ceil(_TRIMMED * len(ordered))), len(ordered) // 4)
    bulk = ordered[trimmed : len(ordered) - trimmed]
    size = np.quantile(np.abs(bulk), 0.25)
    coarsest = int(np.floor(np.log10(min(size, np.ptp(bulk) or size)) + 1e-6))
    finest = coarsest + 1 - _DIGITS
    fitting = (power for power in range(coarsest, finest, -1) if is_multiple(bulk, 10.0**power).mean() > 0.995)
    return 10.0 ** next(fitting, finest)


def is_multiple(values: np.ndarray, step: float) -> np.ndarray:
    return np.abs(values / step - np.round(values / step)) < 1e-4


def on_grid(values: np.ndarray, grid: float, bounds: tuple[float, float]) -> np.ndarray:
    """The nearest multiples within the bounds, as the floats that their decimals would be read as."""
    # Rounding twice keeps a float's last digit from deciding a tie, which would make the result depend on the unit.
    steps, (low, high) = np.round(np.round(values / grid, 6)), np.round(np.array(bounds) / grid, 6)
    decimals = -int(Decimal(f"{grid:.12g}").as_tuple().exponent)
    return np.round(steps.clip(np.ceil(low), np.floor(high)) * grid, max(decimals, 0)).clip(*bounds) + 0.0
