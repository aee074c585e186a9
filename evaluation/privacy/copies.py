"""Exact copies of whole stays, found by hash among everyone, and told from coincidences."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from evaluation.encoding import Encoded, shared
from evaluation.hashing import as_words, stay_hashes

ALPHA = 0.0005
MIN_DISTINCT = 20  # a number with fewer values may be a code, and codes move together


@shared
def detail(encoded: Encoded) -> np.ndarray:
    """How unusual each stay's numbers are, in bits: for each of its values -log2 of the share of stays that hold it."""
    cohort, bits = encoded.cohort, np.zeros(len(encoded.cohort))
    for column, values, counted in zip(encoded.columns, encoded.values, encoded.counted, strict=True):
        if column.is_numeric and not column.variable.total_of:
            held = as_words(values[counted]) << np.uint64(32) | cohort.stays[counted].astype(np.uint64)
            held = np.unique(held, return_counts=True)[0]  # asking for counts makes NumPy sort, which is faster
            holders = np.unique(held >> np.uint64(32), return_counts=True)[1]
            if len(holders) >= MIN_DISTINCT:
                stays = held.astype(np.uint32)
                bits += np.bincount(stays, np.log2(len(cohort) / holders).repeat(holders), len(cohort))
    return bits


def distinctive(real: Encoded, others: int) -> np.ndarray:
    """The stays so detailed that none of `others` stays should match one by chance. Half as many bits again as that
    takes are asked for, because variables are not independent. (stays,) bool"""
    return detail(real) > 1.5 * np.log2(len(real.cohort) * others / ALPHA)


@dataclass(frozen=True)
class Copies:
    copied: np.ndarray  # (real stays,) bool: equal to a stay of the other cohort
    beyond_chance: bool


def find_copies(real: Encoded, other: Encoded) -> Copies:
    """Short or coarse stays coincide often, so matches are judged against the twins within each cohort."""
    ours, theirs = stay_hashes(real), stay_hashes(other)
    copied = np.isin(ours, theirs)
    if not copied.any():
        return Copies(copied, False)
    hashes, groups = np.unique(np.concatenate([ours, theirs]), return_inverse=True)
    in_real, in_other = (np.bincount(side, minlength=len(hashes)) for side in np.split(groups, [len(ours)]))
    # Of the contents that occur exactly twice, chance puts at most half on opposite sides.
    twice = in_real + in_other == 2
    across = np.count_nonzero(twice & (in_real == 1))
    if stats.binom.sf(across - 1, twice.sum(), 0.5) <= ALPHA:
        return Copies(copied, True)
    detailed = np.unique(groups[: len(ours)][distinctive(real, len(theirs))])
    twins = np.count_nonzero(in_real[detailed] > 1)
    return Copies(copied, bool(np.count_nonzero(in_other[detailed]) > 4 * twins * len(theirs) / len(ours)))
