"""A column's quantile function, as a line through knots that each stand on at least ten people.

A knot is a value that ten people share, or the mean rank and mean value of ten or more neighbours (microaggregation).
The two ends are extrapolated from the knots. Clusters with an empty stretch between them get a line each.
"""

import numpy as np

from healthgym_env.disclosure.readings import Readings

Knot = tuple[float, float]  # a rank and a value

_GROUPS = 64  # about so many means cover the bulk of a large column
_NARROWEST_GAP = 0.051  # of a cluster's width; like the next two, no ratio that numbers on a grid often have
_GAP_BETWEEN_CLUSTERS = 0.51  # of the widths that the ten nearest people on each side take up, together
_GAP_TO_STRAYS = 3.01  # of the width of the ten nearest, where fewer than ten lie beyond


def find_knots(readings: Readings, first: float, last: float) -> list[Knot]:
    """Rising knots from rank `first` to rank `last`. The readings must be those of enough people."""
    split = _empty_stretch(readings)
    if split is None:
        return _cluster_knots(readings, first, last)
    below, above = readings[:split], readings[split:]
    if above.reach() is None:  # too few to describe, so they join the tail of the rest
        return find_knots(below, first, last)
    if below.reach() is None:
        return find_knots(above, first, last)
    border = above.ranks[0] - above.widths[0] / 2
    lower, upper = find_knots(below, first, border), find_knots(above, border, last)
    tails_cross = lower[-1][1] > upper[0][1]
    return lower[:-2] + upper[2:] if tails_cross else lower + upper


def _empty_stretch(readings: Readings) -> int | None:
    """The entry after the first gap that is far wider than its surroundings would lead one to expect."""
    inner = readings.winsorised()
    gaps = np.diff(inner.values)
    wide = (gaps > _NARROWEST_GAP * np.ptp(inner.values)) & ~(inner.common[1:] & inner.common[:-1])
    for split in np.flatnonzero(wide) + 1:
        widths = [width for side in (-inner[:split], inner[split:]) if (width := _width_of_ten(side)) is not None]
        factor = _GAP_BETWEEN_CLUSTERS if len(widths) == 2 else _GAP_TO_STRAYS
        if widths and gaps[split - 1] > factor * sum(widths):
            return int(split)
    return None


def _width_of_ten(readings: Readings) -> float | None:
    """From the lowest value to the tenth person's, or to the next value if all ten share one."""
    tenth = readings.reach()
    if tenth is None:
        return None
    second = min(int(np.searchsorted(readings.values, readings.values[0], side="right")), len(readings) - 1)
    return float(readings.values[max(tenth, second)] - readings.values[0])


def _cluster_knots(readings: Readings, first: float, last: float) -> list[Knot]:
    inner = readings.winsorised()
    shared = np.flatnonzero(readings.common & (np.diff(readings.ranks, prepend=-np.inf) > 0))
    knots = [(readings.ranks[entry], readings.values[entry]) for entry in shared]
    for group in (inner[part] for part in _groups(readings)):
        if not group.common.any():
            knots.append((group.mean(group.ranks), group.mean(group.values)))
    knots.sort()

    if len(knots) >= 2:
        low, high = -_end(-inner, -knots[0][1], -knots[1][1]), _end(inner, knots[-1][1], knots[-2][1])
    elif len(shared):
        low = high = knots[0][1]
    else:  # under twenty people make one group, whose tails are twice its mean absolute deviation
        mean = inner.mean(inner.values)
        step = 2 * inner.mean(np.abs(inner.values - mean))
        knots = [(inner.mean(inner.ranks), mean)]
        low, high = -_step_out(-mean, step, -inner.values[0]), _step_out(mean, step, inner.values[-1])

    # A common value fills a stretch of ranks. Each edge is set in a little, so that those of two neighbours never swap.
    for side in (-0.499, 0.499):
        knots += zip(readings.ranks[shared] + side * readings.widths[shared], readings.values[shared], strict=True)
    knots.sort()
    return [*_tail(knots[0], (first, low))[::-1], *knots, *_tail(knots[-1], (last, high))]


def _tail(start: Knot, end: Knot) -> list[Knot]:
    """It covers half its length in a third of its ranks: at first as steep as an exponential, then levelling off."""
    return [(start[0] + (end[0] - start[0]) / 3, (start[1] + end[1]) / 2), end]


def _groups(readings: Readings) -> list[slice]:
    """Runs of entries with enough people each, taken from both ends in turn. They are smallest in the tails."""
    groups: list[slice] = []
    start, stop = 0, len(readings)
    while True:
        upwards = len(groups) % 2 == 0
        rest = readings[start:stop] if upwards else readings[start:stop][::-1]
        tenth = rest.reach()
        if tenth is None:
            return groups
        taken = start if upwards else len(readings) - stop
        rank = rest.ranks[min(max(tenth, min(taken // 4, len(readings) // _GROUPS)), len(rest) - 1)]
        if upwards:
            groups.append(slice(start, start := int(np.searchsorted(readings.ranks, rank, side="right"))))
        else:
            groups.append(slice(int(np.searchsorted(readings.ranks, rank)), stop))
            stop = groups[-1].start


def _end(inner: Readings, knot: float, previous: float) -> float:
    """Where the upper tail ends: as far past the last knot as that lies past the one before."""
    step = knot - previous
    if inner.common.any() and knot == inner.values[inner.common][-1]:
        on, beyond = np.sum(inner.values == knot), np.sum(inner.values > knot)
        # Nobody beyond makes it a bound. Otherwise it is a count, whose tail thins out at the rate seen here.
        step *= 1 + 2 * min(beyond / on, 1) if beyond else 0
    return _step_out(knot, step, inner.values[-1])


def _step_out(start: float, step: float, highest: float) -> float:
    """`start + step`, but slowing down before a zero that the values stay below, and stopping at one they reach."""
    if highest < 0:
        return start * start / (start - step)
    return start + step if highest > 0 else min(start + step, 0.0)
