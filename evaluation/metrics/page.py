"""Page's test, with which the slides ask whether a generic metric orders generators as a real analysis does."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from healthgym_env.errors import HealthGymError


class PageResult(NamedTuple):
    statistic: float  # L
    pvalue: float


def page_test(scores: ArrayLike) -> PageResult:
    """Whether `scores` (tables, generators) rise from the first column to the last. Exact, unless there are ties."""
    table = np.asarray(scores, dtype=float)
    if table.ndim != 2 or table.shape[0] < 2 or table.shape[1] < 3 or not np.isfinite(table).all():
        raise HealthGymError("Page's test needs finite scores of at least 3 generators on at least 2 tables.")
    exact = table.shape[1] <= 8 and (np.diff(np.sort(table)) > 0).all()
    result = stats.page_trend_test(table, method="exact" if exact else "asymptotic")
    return PageResult(float(result.statistic), float(result.pvalue))
