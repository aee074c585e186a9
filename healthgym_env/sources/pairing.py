"""Which end of an infusion belongs to which start, in records that have no order ids."""

import numpy as np
from scipy.optimize import linear_sum_assignment

_PUSH_COST = 0.02  # for each minute of a push, beside the share by which a rate misses its amount
_NO_FIT, _IMPOSSIBLE = 1e3, 1e9


def pair(starts: np.ndarray, ends: np.ndarray, is_volume: bool) -> tuple[np.ndarray, np.ndarray]:
    """Pair one item's starts and ends one to one, so that rate times duration explains each amount best.

    `starts` is (n, 2) of minute and rate, NaN for a push; `ends` is (m, 2) of minute and amount. Volumes are in mL
    and mL/h. Returns the places of the paired starts, and those of their ends.
    """
    minutes, rates, amounts = ends[:, 0] - starts[:, :1], starts[:, 1:], ends[:, 1]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = rates * minutes / amounts
        misfit = abs(ratios / (60 if is_volume else _usual(ratios, minutes)) - 1)
    misfit = np.where(np.isfinite(misfit), misfit, _PUSH_COST * np.maximum(minutes, 1)).clip(max=_NO_FIT)
    firsts, lasts = linear_sum_assignment(np.where(minutes > 0, misfit, np.where(minutes == 0, _NO_FIT, _IMPOSSIBLE)))
    possible = minutes[firsts, lasts] >= 0
    return firsts[possible], lasts[possible]


def _usual(ratios: np.ndarray, minutes: np.ndarray) -> float:
    """A drug's ratio depends on its units and the patient's weight. Most starts show it with their next end."""
    if not minutes.size:
        return np.nan
    nearest = ratios[np.arange(len(ratios)), np.where(minutes > 0, minutes, np.inf).argmin(axis=1)]
    known = nearest[np.isfinite(nearest) & (nearest > 0)]
    return float(np.median(known)) if len(known) else np.nan
