"""Why binning merged or skipped many rows."""

import numpy as np

from healthgym_env.binning import HAIR
from healthgym_env.tables.reading.steps import Steps
from healthgym_env.tasks import Task
from healthgym_env.tasks.durations import SECONDS

_MANY_MERGED, _MANY_EMPTY = 0.05, 0.3  # shares of the rows, and of the steps


def explain_binning(steps: Steps, task: Task) -> str | None:
    if task.step == "index" or not (steps.merged or steps.empty):
        return None
    counts = f"{steps.merged:,} rows are merged into another, and {steps.empty:,} of {steps.count:,} steps have no row."
    if _is_clock_change(steps, task):
        return (
            f"{counts} Most lie in a night on which clocks change, and the times state no zone: set `time_zone` in the "
            "task (`--time-zone` for init)."
        )
    many_empty = steps.empty > _MANY_EMPTY * steps.count and not task.omit_empty_steps
    return f"{counts} {_cause(steps, task)}" if many_empty or steps.merged > _MANY_MERGED * len(steps.table) else None


def _cause(steps: Steps, task: Task) -> str:
    line = steps.line
    if steps.merged and (line.gaps[steps.is_merged] <= HAIR).mean() > 0.5:
        if line.times.are_days:
            return 'The dates have no time of day. If another column has it, name both as the time: "date + time".'
        return (
            "They repeat the very time of another row: look for rows exported twice, ids that several patients share, "
            "or one row for each measurement (`--item` and `--value` for init)."
        )
    usual = np.median(line.gaps[line.gaps > 0])
    apart = f"Rows are usually {usual:.3g} {task.time_unit}s apart"
    unit = f" Is {task.time_unit} the unit of column {task.time!r}?" * (line.times.kind == "numbers")
    if usual < task.step_size / 1.3:
        return f"{apart}, so several share a step of {task.step}, by each variable's `aggregate`.{unit}"
    if usual > 1.3 * task.step_size:
        return f'{apart}, which is more than the step of {task.step}: a longer one, or "visit", may suit them.{unit}'
    return f'{apart}, but at uneven times. The step "visit" would keep each as it is.'


def _is_clock_change(steps: Steps, task: Task) -> bool:
    """Whether most rows that are merged or follow a skip lie early on a Sunday in spring or autumn."""
    line = steps.line
    if line.times.kind != "dates" or line.times.offsets is not None or (task.step_hours or 24) > 2:
        return False
    odd = line.times.values[line.order[steps.is_merged | (np.diff(steps.slots, prepend=-1) > 1)]]
    hours = odd // SECONDS["hour"]
    months = odd.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1
    return bool(((hours // 24 % 7 == 3) & (hours % 24 <= 4) & np.isin(months, (3, 4, 9, 10, 11))).mean() > 0.5)
