"""The classes of a number's values. Both functions give the values blurred, and their classes: (n,) each."""

import numpy as np

from healthgym_env.disclosure import are_enough
from healthgym_env.disclosure.blurring import blur, is_multiple, on_grid, recording_grid
from healthgym_env.tasks import Variable

_MOST_ROUNDINGS = 3
_LEAST_EXCESS, _LEAST_ERRORS = 0.05, 4  # beyond chance, as a share and in standard errors, for rounding to be a habit
_SPIKE_SHARE, _FLOOR_SHARE = 0.2, 0.005
_FEWEST_FOR_SPIKES = 20


def dose_classes(variable: Variable, values: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A dose's class is its bin, and it is blurred within that."""
    bins, blurred, grid = variable.level_of(values), values.copy(), recording_grid(values)
    low, high = variable.bounds
    for kind, (start, stop) in enumerate(zip((low, *variable.edges), (*variable.edges, high), strict=True)):
        if (inside := bins == kind).any():
            doses = blur(values[inside], people[inside], (min(start, stop), max(start, stop)), grid)
            blurred[inside] = np.where(variable.level_of(doses) == kind, doses, variable.levels[kind])
    return blurred, bins


def rounding_classes(variable: Variable, values: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A reading's class is how round it is. A floor of 0, and each very common value, is a class apart."""
    if not len(values):
        return values, np.zeros(0, dtype=int)
    distinct, counts = np.unique(values, return_counts=True)
    is_spike = counts > len(values) * np.where((distinct == 0) & (distinct[0] == 0), _FLOOR_SHARE, _SPIKE_SHARE)
    is_spike &= len(distinct) > _FEWEST_FOR_SPIKES  # a short scale is better drawn in its order
    spikes = [value for value in distinct[is_spike] if are_enough(people[values == value])]
    rest = ~np.isin(values, spikes)
    grids = _rounding_grids(values[rest], people[rest])

    def roundness(numbers: np.ndarray) -> np.ndarray:
        return sum((is_multiple(numbers, grid) for grid in grids[1:]), np.zeros(len(numbers), dtype=int))

    before, blurred = roundness(values), blur(values, people, variable.bounds, grids[0])
    for kind, grid in enumerate(grids[1:], start=1):
        moved = (before == kind) & (blurred != values)
        blurred[moved] = on_grid(blurred[moved], grid, variable.bounds)
    classes = np.where(np.isin(blurred, spikes), len(grids) + np.searchsorted(spikes, blurred), roundness(blurred))
    return blurred, np.unique(classes, return_inverse=True)[1]


def _rounding_grids(values: np.ndarray, people: np.ndarray) -> list[float]:
    """The recording grid, then coarser ones that hold more of the values than chance would put there."""
    grids = [recording_grid(values)]
    while len(values) and len(grids) <= _MOST_ROUNDINGS:
        share, excess = is_multiple(values, grids[-1]).mean(), {}
        for grid in grids[0] * np.array([5, 10, 50, 100, 500, 1000, 5000, 10000]):
            is_round, chance = is_multiple(values, grid), share * grids[-1] / grid
            least = max(_LEAST_EXCESS, _LEAST_ERRORS * (chance / len(values)) ** 0.5)
            is_habit = is_round.mean() - chance > least and len(np.unique(values[is_round])) >= 5
            if grid > grids[-1] and is_habit and are_enough(people[is_round]):
                excess[grid] = is_round.mean() - chance
        if not excess:
            break
        grids.append(max(excess, key=excess.__getitem__))
    return grids
