"""The draft's choice of a time unit and a step."""

import numpy as np
from msgspec.structs import replace

from healthgym_env.errors import HealthGymError
from healthgym_env.tables.drafting.naming import time_unit
from healthgym_env.tables.reading.times import Times
from healthgym_env.tasks import Task
from healthgym_env.tasks.durations import SECONDS, SHORT, step_seconds, step_unit, unit_name

_EARLIEST_DATE = 3e8  # seconds from 1900 or 1970; no stay that is charted by the hour lasts these ten years
USUAL_STEPS = ("1min", "5min", "15min", "1h", "4h", "1d", "1w", "1mo", "3mo", "1y")


def stated_unit(name: str, unit: str | None) -> str | None:
    """Of a time column's numbers: the one given, or else the one in its name."""
    if unit is not None and unit_name(unit) is None:
        raise HealthGymError(f"The time unit is one of: {', '.join(SECONDS)}.")
    return unit_name(unit) if unit else time_unit(name)


def with_clock(task: Task, label: str, times: Times, stays: np.ndarray, step: str | None, unit: str | None) -> Task:
    """The task with the given step and unit, or else with those that the times, and each one's stay, suggest."""
    known = np.flatnonzero(~np.isnan(times.values))
    if not len(known):
        raise HealthGymError(f"{label}: column {task.time!r} holds no time.")
    order = known[np.lexsort((times.values[known], stays[known]))]
    times, follows = times.take(order), np.diff(stays[order]) == 0
    is_number = times.kind == "numbers"
    gaps = np.diff(times.values)[follows]  # in the column's own numbers, or else in seconds
    usual = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0 if is_number else SECONDS["day"]
    if is_number and unit is None:
        _refuse_hundreds(label, task, times.values)

    if step is None:
        step = _regular_step(times, follows, unit, may_repeat=bool(task.tables))
        if step == "visit" and task.tables and (unit or not is_number):  # each item comes at times of its own
            seconds = usual * SECONDS[unit] if unit and is_number else usual
            step = min(USUAL_STEPS, key=lambda own: abs(np.log((step_seconds(own) or 1) / seconds)))
    if unit is None and is_number and (unit := step_unit(step)):
        size = replace(task, step=step, time_unit=unit).step_size
        spans = times.values[np.append(~follows, True)] - times.values[np.append(True, ~follows)]
        if usual > 5 * size or (gaps.any() and np.quantile(spans, 0.9) < size):
            effect = "leave most steps empty" if usual > 5 * size else "put each stay into one step"
            raise HealthGymError(
                f"{label}: the numbers in column {task.time!r} have no stated unit, and as {unit}s they would "
                f"{effect}. Give `--time-unit`."
            )
    elif unit is None and not is_number:
        unit = times.unit or step_unit(step) or ("day" if usual >= 0.9 * SECONDS["day"] else "hour")
    task = replace(task, step=step, time_unit=unit or "step", dated=times.kind == "dates")
    is_calendar = task.dated or (is_number and np.median(times.values) * task.unit_seconds > _EARLIEST_DATE)
    has_hours = is_calendar and (task.step_hours or 24) < 24 and times.hours_of_day(task).any()
    day_first = times.day_first if task.day_first is None else task.day_first
    return replace(task, time_of_day=bool(has_hours), day_first=day_first)


def _regular_step(times: Times, follows: np.ndarray, unit: str | None, may_repeat: bool) -> str:
    """The interval of rows that keep one, by the clock, the calendar or their count; "visit" if they do not."""
    if times.kind == "numbers":
        usual = _interval(np.diff(times.values)[follows])
        if usual == 1 and not (times.values % 1).any() and (np.diff(times.values)[follows].all() or may_repeat):
            return _spell(SECONDS[unit]) if may_repeat and unit else "index"
        return _spell(usual * SECONDS[unit]) if usual and unit else "visit"
    if times.kind == "dates":
        months = times.in_units(Task(name="months", id="id", time="t", step="1mo", time_unit="month", variables=()))
        gaps = np.diff(months)[follows].round(6)
        if not gaps.any():
            return "visit"
        if (usual := _interval(gaps)) and usual % 1 == 0:
            return _spell(usual * SECONDS["month"])
    usual = _interval(np.diff(times.values)[follows]) or _interval(np.diff(times.local)[follows])
    return _spell(usual) if usual else "visit"


def _interval(gaps: np.ndarray) -> float | None:
    """The gap that most are, and all are multiples of."""
    gaps = gaps[gaps > 0]
    usual = float(np.median(gaps)) if len(gaps) else 1.0
    return usual if (gaps == usual).sum() >= 0.5 * len(gaps) and not (gaps % usual).any() else None


def _refuse_hundreds(label: str, task: Task, numbers: np.ndarray) -> None:
    distinct = np.unique(numbers)
    hundreds, rests = np.unique(distinct // 100), np.unique(distinct % 100)
    if len(hundreds) > 2 and len(rests) > 3 and rests[-1] < 60 and not (distinct % 1).any() and len(distinct) > 11:
        raise HealthGymError(
            f"{label}: the numbers in column {task.time!r} jump at every hundred, as clock times (1330) or a cycle and "
            "its visit do. Give dates or elapsed times instead, or if they are elapsed times, `--time-unit`."
        )


def _spell(seconds: float) -> str:
    """A duration in the largest unit that divides it; "visit" if none does."""
    for short, unit in reversed(SHORT.items()):
        if seconds % SECONDS[unit] == 0 and seconds < 1e6 * SECONDS[unit]:
            return f"{seconds / SECONDS[unit]:.0f}{short}"
    return "visit"
