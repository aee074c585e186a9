"""Replace the values that only a few people have, so that a model may store what is left."""

import numpy as np

from healthgym_env.disclosure import MIN_PEOPLE

_SPANS = 64


def blur(values: np.ndarray, people: np.ndarray, bounds: tuple[float, float], grid: float) -> np.ndarray:
    """Values with nearly the same distribution, of which none is a rare person's own. (n,), (n,) -> (n,)

    A value that `MIN_PEOPLE` share stays. The others keep only their rank: they are spread evenly, on `grid`, between
    knots that have at least `MIN_PEOPLE` between them. The tails are extrapolated from further in, and end at `bounds`.
    """
    distinct, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    stride = int(people.max()) + 1
    holdings, holders = np.divmod(np.unique(place * stride + people), stride)
    inside = (distinct >= bounds[0]) & (distinct <= bounds[1])
    common = inside & (np.bincount(holdings) >= MIN_PEOPLE)

    cuts = _cuts(holdings[inside[holdings]], holders[inside[holdings]])
    below = np.cumsum(counts) - counts
    ranks = below + counts / 2
    if len(cuts) >= 2:
        knots = (distinct[cuts - 1] + distinct[cuts]) / 2
        spread = np.interp(ranks, below[cuts], knots)
        low, high = ranks < below[cuts[0]], ranks > below[cuts[-1]]
        lower_share = 1 - ranks[low] / below[cuts[0]]
        upper_share = (ranks[high] - below[cuts[-1]]) / (len(values) - below[cuts[-1]])
        spread[low] = knots[0] - _tail(lower_share, knots[1] - knots[0], knots[0] - bounds[0])
        spread[high] = knots[-1] + _tail(upper_share, knots[-1] - knots[-2], bounds[1] - knots[-1])
    elif common.any():
        spread = nearest(distinct[common], distinct)
    elif len(cuts):
        knot = (distinct[cuts[0] - 1] + distinct[cuts[0]]) / 2
        spread = np.interp(
            ranks, [0, below[cuts[0]], len(values)], [(bounds[0] + knot) / 2, knot, (knot + bounds[1]) / 2]
        )
    else:
        spread = np.interp(ranks, [0, len(values)], bounds)
    on_grid = np.round(np.round(spread / grid) * grid, max(0, 1 - int(np.floor(np.log10(grid))))).clip(*bounds)
    return np.where(common, distinct, on_grid)[place]


def recording_grid(values: np.ndarray) -> float:
    """The power of ten that nearly all values are multiples of, or one that keeps about four digits."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 1.0
    finest = int(np.floor(np.log10(np.quantile(sizes, 0.25)))) - 3
    powers = range(max(0, finest), finest, -1)
    return 10.0 ** next((power for power in powers if is_multiple(values, 10.0**power).mean() > 0.995), min(finest, 0))


def is_multiple(values: np.ndarray, step: float) -> np.ndarray:
    return np.abs(values / step - np.round(values / step)) < 1e-4


def nearest(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, values)]


def _cuts(holdings: np.ndarray, holders: np.ndarray) -> np.ndarray:
    """The distinct values at which a new span starts. Spans are finest in the tails, where values lie far apart."""
    count = len(holdings)
    if count < 2 * MIN_PEOPLE:
        return np.zeros(0, dtype=int)
    from_end = np.geomspace(MIN_PEOPLE, max(MIN_PEOPLE, count / _SPANS), _SPANS // 2).astype(int)
    evenly = np.linspace(0, count, _SPANS, endpoint=False).astype(int)
    candidates = np.unique(np.searchsorted(holdings, holdings[np.r_[from_end, evenly, count - from_end]]))
    cuts, start = [], 0
    for stop in candidates:
        if _enough(holders[start:stop]) and _enough(holders[stop:]):
            cuts.append(holdings[stop])
            start = stop
    return np.array(cuts, dtype=int)


def _enough(holders: np.ndarray) -> bool:
    return any(len(np.unique(part)) >= MIN_PEOPLE for part in (holders[: 20 * MIN_PEOPLE], holders))


def _tail(shares: np.ndarray, width: float, room: float) -> np.ndarray:
    """Quantiles of an exponential that halves with each `width`, cut off after three of them or at `room`."""
    rate = np.log(2) / width
    return -np.log1p(shares * np.expm1(-rate * min(3 * width, room))) / rate
