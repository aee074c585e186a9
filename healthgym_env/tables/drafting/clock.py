"""The draft's choice of a time unit and a step."""

import numpy as np
from msgspec.structs import replace

from healthgym_env.errors import HealthGymError
from healthgym_env.tables.drafting.naming import suggests, time_unit
from healthgym_env.tables.reading.binning import Timeline
from healthgym_env.tables.reading.table import Table
from healthgym_env.tables.reading.times import Times
from healthgym_env.tasks import Task
from healthgym_env.tasks.durations import SECONDS, SHORT, step_unit, unit_name

_EARLIEST_DATE = 3e8  # seconds from 1900 or 1970; no stay that is charted by the hour lasts these ten years


def with_clock(task: Task, table: Table, times: Times, step: str | None, unit: str | None) -> Task:
    """The task with the given step and unit, or else with those that its time column suggests."""
    name = str(task.time)
    if unit is not None and (unit := unit_name(unit)) is None:
        raise HealthGymError(f"The time unit is one of: {', '.join(SECONDS)}.")
    is_number = times.kind == "numbers"
    unit = unit or (_unit_of_numbers(name, times.values) if is_number else None)
    line = Timeline(table, replace(task, time_unit="second"), times)
    gaps = line.gaps[line.gaps > 0]  # in the column's own numbers, or else in seconds
    is_repeated = (line.gaps[~line.is_first] == 0).any()
    usual = float(np.median(gaps)) if len(gaps) else 1.0

    if step is None:
        is_regular = (gaps == usual).sum() >= 0.5 * len(gaps) and not (gaps % usual).any()
        if is_regular and is_number and usual == 1 and not is_repeated and not (times.values % 1).any():
            step = "index"
        elif is_regular and (unit or not is_number):
            step = _spell(usual * SECONDS[unit] if unit and is_number else usual)
        else:
            step = "visit"
    if unit is None and step_unit(step):
        unit = step_unit(step)
        if is_number and usual > 5 * replace(task, step=step, time_unit=unit).step_size:
            raise HealthGymError(
                f"{table.label}: the numbers in column {name!r} have no stated unit, and as {unit}s they would leave "
                "most steps empty. Give `--time-unit`."
            )
    elif unit is None and not is_number:
        unit = "day" if usual >= SECONDS["day"] else "hour"
    task = replace(task, step=step, time_unit=unit or "step", dated=times.kind == "dates", day_first=times.day_first)
    is_calendar = task.dated or (is_number and np.median(times.values) * task.unit_seconds > _EARLIEST_DATE)
    has_hours = is_calendar and (task.step_hours or 24) < 24 and times.hours_of_day(task).any()
    return replace(task, time_of_day=bool(has_hours))


def _unit_of_numbers(name: str, numbers: np.ndarray) -> str | None:
    middle = np.median(numbers)
    if 3e8 < middle < 1e13:  # counted from 1970
        return "millisecond" if middle > 1e11 else "second"
    is_serial = (
        suggests(name, "date") or suggests(name, "time")
    ) and 20_000 < numbers.min() <= numbers.max() < 80_000  # a spreadsheet's days
    return time_unit(name) or ("day" if is_serial else None)


def _spell(seconds: float) -> str:
    """A duration in the largest unit that divides it; "visit" if none does."""
    for short, unit in reversed(SHORT.items()):
        if seconds % SECONDS[unit] == 0 and seconds < 1e6 * SECONDS[unit]:
            return f"{seconds / SECONDS[unit]:.0f}{short}"
    return "visit"
