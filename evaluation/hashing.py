"""64-bit hashes of rows and of whole stays."""

import numpy as np

from evaluation.encoding import Encoded, shared


def _mixed(words: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def as_words(values: np.ndarray) -> np.ndarray:
    return (values + np.float32(0)).view(np.uint32).astype(np.uint64)  # adding 0 turns -0 into 0


@shared
def row_hashes(encoded: Encoded) -> np.ndarray:
    """Of the declared variables, filled in: a copy is a copy whichever cells it leaves blank. (rows,)"""
    hashes = np.zeros(encoded.values.shape[1], dtype=np.uint64)
    for values in encoded.values[: len(encoded.task.declared)]:
        hashes = _mixed(hashes + as_words(values) + np.uint64(1))
    return hashes


@shared
def stay_hashes(encoded: Encoded) -> np.ndarray:
    cohort = encoded.cohort
    return np.add.reduceat(_mixed(row_hashes(encoded) + cohort.steps.astype(np.uint64)), cohort.starts)
