"""A draft's long or linked tables, read into one table with a row for each stay and step."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from healthgym_env import limits
from healthgym_env.errors import HealthGymError
from healthgym_env.tables.drafting.clock import USUAL_STEPS, stated_unit, with_clock
from healthgym_env.tables.drafting.linking import Plan
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.linked import Records, Stays, bin_records, find_stays, read_records
from healthgym_env.tables.reading.linked.folders import links
from healthgym_env.tables.reading.linked.stays import timed_events, with_date_order
from healthgym_env.tables.reading.numbers import missing_codes
from healthgym_env.tables.reading.table import Table
from healthgym_env.tasks import Task

_SILENCE = 30  # steps without any event that end a stay, where no table says when stays are
_SPARSE = 10  # steps for each event of the densest variable, from which a timeline is mostly silence


def gather(
    plan: Plan, sources: Mapping[str, Source], label: str, time: str | None, step: str | None, unit: str | None
) -> tuple[Task, Table]:
    """The task with its tables, clock and provisional variables, and the table."""
    timed = [table for table in plan.tables if table.has_events]
    if all(hint.variable.role == "ignored" for hint in plan.hints):
        raise HealthGymError(f"{label}: has no measurement or column that enough people share.")
    time = (time or (timed[0].time if len(plan.tables) == 1 else "time")) if timed else None
    unit = stated_unit(str(timed[0].time), unit) if timed else None
    variables = tuple(hint.variable for hint in plan.hints)
    task = replace(plan.task, time=time, tables=tuple(plan.tables), variables=variables, step="1h" if time else "index")
    records = read_records(sources, replace(task, dated=unit is None, time_unit=unit or "step"))
    task = _with_missing_codes(with_date_order(task, records), records)
    if timed:
        if not (candidates := [events for _, events in timed_events(records, task) if len(events.keys)]):
            raise HealthGymError(f"{label}: has no timed measurement that enough people share.")
        readings = [events for events in candidates if not events.stops]
        densest = max(readings or candidates, key=lambda events: len(events.keys))
        task = with_clock(task, label, densest.times, densest.keys, step, unit)
        if task.time_unit == "step" and any(variable.origin and variable.origin.per for variable in variables):
            raise HealthGymError(f"{label}: a rate needs the unit of the times. Give `--time-unit`.")
    stays = find_stays(records, task)
    if _is_mostly_silence(stays, records, task):
        tables = tuple(replace(table, stays=False) for table in task.tables)
        gap = _SILENCE * task.step_size
        task = replace(task, id="stay", id_within=(), person=task.id, tables=tables, stay_gap=gap)
        for table in tables:
            records[table.name].table = table
        stays = find_stays(records, task)
    while (
        step is None
        and not task.stay_gap
        and task.step in USUAL_STEPS[:-1]
        and _steps_of(stays, task).max() >= limits.MAX_STAY_ROWS
    ):
        task = with_clock(task, label, densest.times, densest.keys, USUAL_STEPS[USUAL_STEPS.index(task.step) + 1], unit)
        stays = find_stays(records, task)
    plan.remarks += _untreated(stays, records, task)
    return task, bin_records(records, stays, task, label)


def _with_missing_codes(task: Task, records: Mapping[str, Records]) -> Task:
    found = {name: events for own in records.values() for name, events in own.events.items() if events.texts is None}
    variables = (
        replace(v, blanks=missing_codes(found[v.name].values)) if v.name in found and not v.is_treatment else v
        for v in task.variables
    )
    return replace(task, variables=tuple(variables))


def _is_mostly_silence(stays: Stays, records: Mapping[str, Records], task: Task) -> bool:
    """Whether the ids name people who come and go over years, and not stays."""
    if stays.is_listed or task.step_hours is None or task.id_within or task.person:
        return False
    if any(list(links(table, task).values()) != [task.id] for table in task.tables):
        return False
    steps = _steps_of(stays, task)
    densest = max(len(events.keys) for _, events in timed_events(records, task))
    return bool(steps.max() >= limits.MAX_STAY_ROWS or steps.sum() > _SPARSE * densest + _SILENCE * len(stays))


def _steps_of(stays: Stays, task: Task) -> np.ndarray:
    return (stays.stops - stays.starts) / task.step_size


def _untreated(stays: Stays, records: Mapping[str, Records], task: Task) -> list[str]:
    """A table of drugs that does not cover a stay cannot be told from one that gives it none."""
    remarks = []
    for name in dict.fromkeys(v.origin.table for v in task.declared if v.origin and v.is_treatment):
        if absent := np.count_nonzero(records[name].keys.find(stays.keys(records[name], task)) < 0):
            remarks.append(
                f"{absent:,} of {len(stays):,} stays have no row in {name}, and count as untreated. If it does not "
                "cover them, leave them out with `skip` on the table of stays."
            )
    return remarks
