"""Checks of the plain arguments that public functions share."""

from numbers import Integral
from typing import Any

import numpy as np

from healthgym_env.errors import HealthGymError


def checked_seed(seed: Any) -> int:
    if not _is_whole(seed) or seed < 0:
        raise HealthGymError(f"A seed is one whole number from 0, not {seed!r}.")
    return int(seed)


def checked_count(name: str, count: Any, most: int | None = None) -> int:
    if not _is_whole(count) or count < 1 or (most is not None and count > most):
        span = "from 1" if most is None else f"from 1 to {most:,}"
        raise HealthGymError(f"{name} is a whole number {span}, not {count!r}.")
    return int(count)


def check_switches(**switches: Any) -> None:
    """Python would take 0.5, "no" and a dict for True, and none of them means that."""
    for name, value in switches.items():
        if not isinstance(value, bool | np.bool_):
            raise HealthGymError(f"{name} is True or False, not {value!r}.")


def _is_whole(number: Any) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)
