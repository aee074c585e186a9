"""Offline data: a cohort's transitions, their exports, and the stored benchmark datasets."""

from healthgym_env.offline.arrays import Transitions, observations, to_arrays, transitions
from healthgym_env.offline.minari_export import from_minari, to_minari

__all__ = ["Transitions", "from_minari", "observations", "to_arrays", "to_minari", "transitions"]
