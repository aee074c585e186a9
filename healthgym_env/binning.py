"""From events at any times to steps. Users' tables and the extractors share this."""

from typing import Literal

import numpy as np

from healthgym_env.tasks.variable import Aggregate

Alignment = Literal["first", "nearest", "clock"]
HAIR = 1e-6  # of a step or a unit: 0.3 / 0.1 must land in step 3


def combine(values: np.ndarray, slots: np.ndarray, count: int, aggregate: Aggregate) -> np.ndarray:
    """Aggregate values into `count` slots, NaN where a slot gets none. For "first" and "last", they come by time."""
    if not (known := ~np.isnan(values)).all():
        values, slots = values[known], slots[known]
    if aggregate in ("first", "last"):
        rows = combine(np.arange(len(values), dtype=float), slots, count, "min" if aggregate == "first" else "max")
        return np.append(values, np.nan)[np.nan_to_num(rows, nan=-1).astype(np.int64)]
    combined = np.full(count, np.nan)
    if aggregate in ("min", "max"):
        (np.fmin if aggregate == "min" else np.fmax).at(combined, slots, values)
        return combined
    sizes = np.bincount(slots, minlength=count)
    sums = np.bincount(slots, values, minlength=count)
    return np.divide(sums, sizes if aggregate == "mean" else 1, out=combined, where=sizes > 0)


def cut_spans(starts: np.ndarray, stops: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut spans at the steps, keeping what lies from 0 to each one's `ends`. All three count steps.

    Gives each piece's span, its step, and its length in steps. A span without length is one piece.
    """
    early, late = np.maximum(starts, 0), np.minimum(stops, ends)
    firsts = np.floor(early + HAIR).astype(np.int64)
    counts = np.maximum(np.ceil(late - HAIR).astype(np.int64) - firsts, 1)
    counts[np.where(stops > starts, late <= early, (starts < 0) | (starts >= ends))] = 0
    spans = np.repeat(np.arange(len(starts)), counts)
    steps = np.arange(len(spans)) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    return spans, steps, np.minimum(late[spans], steps + 1) - np.maximum(early[spans], steps)


def head_starts(alignment: Alignment, firsts: np.ndarray) -> np.ndarray:
    """How far into its step each stay's first row lies. Both count steps."""
    if alignment == "clock":
        return firsts - np.floor(firsts + HAIR)
    return np.full(len(firsts), 0.5 * (alignment == "nearest"))


def whole_hours(alignment: Alignment, hours: np.ndarray) -> np.ndarray:
    """Of the day. On a schedule, a first row at 07:58 is that of 08:00."""
    return np.floor(hours + 0.5 * (alignment == "nearest")) % 24


def choose_alignment(stays: np.ndarray, elapsed: np.ndarray, firsts: np.ndarray) -> Alignment:
    """Rows that keep a schedule of one a step must stay apart, though they come a little early or late.

    `stays` and `elapsed` (rows,) are sorted by stay and time; `firsts` (stays,) is when each began. Times count steps.
    """
    same_stay = np.diff(stays) == 0
    follows = same_stay & (np.diff(elapsed) > HAIR)

    def merged(alignment: Alignment) -> int:
        steps = np.floor(elapsed + head_starts(alignment, firsts)[stays] + HAIR)
        return int((follows & (np.diff(steps) == 0)).sum())

    later = elapsed[elapsed >= 0.5]
    slips = later - np.round(later)
    if len(later) < 10 or not (slips < -HAIR).any():
        return "first"
    usual, nearest = merged("first"), merged("nearest")
    if (np.abs(slips) <= 0.25).mean() >= 0.8 and (nearest < usual or nearest == 0):
        return "nearest"
    if usual <= 0.02 * len(later):
        return "first"
    return "clock" if not merged("clock") else "nearest" if not nearest else "first"
