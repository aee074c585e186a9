"""Offline data: a cohort's transitions, their exports, and the stored benchmark datasets."""

from healthgym_env.offline.arrays import Transitions, observations, to_arrays, transitions
from healthgym_env.offline.minari_export import from_minari, to_minari
from healthgym_env.offline.stored import DATASETS, load_dataset, normalized_score

__all__ = [
    "DATASETS",
    "Transitions",
    "from_minari",
    "load_dataset",
    "normalized_score",
    "observations",
    "to_arrays",
    "to_minari",
    "transitions",
]
