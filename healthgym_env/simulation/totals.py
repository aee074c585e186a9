"""Running totals, from one chart to the next."""

import numpy as np

from healthgym_env.tasks import Task


class Totals:
    def __init__(self, task: Task) -> None:
        # (total, amount, whether the amount shows a row late, the flag of one that counts only where it was measured)
        self._totals: list[tuple[int, int, bool, int | None]] = []
        for place, variable in enumerate(task.columns):
            if variable.total_of is not None:
                amount = task.variable(variable.total_of)
                flag = None if amount.is_treatment else task.flag_of.get(amount.name)
                self._totals.append((place, task.index[amount.name], amount.is_lagged, task.index.get(flag or "")))

    def carry(self, charts: np.ndarray, next_charts: np.ndarray) -> None:
        """Set the totals of `next_charts` to those of `charts` plus that row's amounts. Both (patients, columns)."""
        for total, amount, is_lagged, flag in self._totals:
            source = next_charts if is_lagged else charts
            next_charts[:, total] = charts[:, total] + source[:, amount] * (1 if flag is None else source[:, flag])
