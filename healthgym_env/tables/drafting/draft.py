"""Drafting a task from a table. The task travels inside the model, so it holds nothing that is one person's."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from healthgym_env.arguments import check_switches
from healthgym_env.disclosure import MIN_PEOPLE, are_enough, summaries
from healthgym_env.disclosure.ranges import safe_range
from healthgym_env.errors import HealthGymError, Notice, notify
from healthgym_env.limits import MAX_VARIABLES
from healthgym_env.tables.drafting.clock import with_clock
from healthgym_env.tables.drafting.naming import suggests
from healthgym_env.tables.drafting.proposing import Proposal, ignored, propose, with_flags
from healthgym_env.tables.drafting.screening import find_person, screen
from healthgym_env.tables.drafting.template import to_toml
from healthgym_env.tables.reading.binning import Steps
from healthgym_env.tables.reading.identities import read_ids
from healthgym_env.tables.reading.source import Source, TableLike, open_source
from healthgym_env.tables.reading.spelling import tidy
from healthgym_env.tables.reading.table import Table
from healthgym_env.tables.reading.times import read_times
from healthgym_env.tasks import Task, parse_task


@dataclass(frozen=True)
class Draft:
    task: Task
    toml: str  # the task, with comments
    proposals: Sequence[Proposal]
    steps: Steps


def draft_task(data: TableLike, id: str, time: str | None = None, step: str | None = None, **options: Any) -> Task:
    """The task that `healthgym init` would write. The options are those of `make_draft`."""
    draft = make_draft(data, id, time, step, **options)
    left_out = [p for p in draft.proposals if p.variable.role == "ignored" and p.variable.name not in draft.task.keys]
    if left_out:
        notify(f"The draft ignores {', '.join(f'{p.variable.name!r} ({p.note})' for p in left_out)}.")
    return draft.task


def make_draft(
    data: TableLike,
    id: str,
    time: str | None = None,
    step: str | None = None,
    *,
    person: str | None = None,
    actions: Sequence[str] = (),
    ignore: Sequence[str] = (),
    time_unit: str | None = None,
    day_first: bool | None = None,
    max_gap: float | None = None,
    blanks: Sequence[str] = (),
) -> Draft:
    """Propose a task for a table whose stays are named by column `id`. What is not given is judged from the table."""
    if day_first is not None:
        check_switches(day_first=day_first)
    time, person = (None if name is None else str(name) for name in (time, person))  # pandas allows numbers as names
    id, actions, ignore = str(id), list(map(str, actions)), list(map(str, ignore))
    source = open_source(data, [name for name in (id, time, person, *actions, *ignore) if name is not None])
    id, time, person = _spelled(source, id), time and _spelled(source, time), person and _spelled(source, person)
    task = Task(name="custom", id=id, time=time, person=person, step=step or "index", max_gap=max_gap, variables=())
    task = replace(task, blanks=tuple(blanks))
    names = [tidy(name) for name in source.names if tidy(name)]
    verdicts: dict[str, str | None] = {_spelled(source, name): "as asked" for name in ignore}
    places = {name: source.find(name) for name in names if name not in verdicts or name in task.keys}
    table = Table(source, {name: place for name, place in places.items() if place is not None}, task)

    stay_of_row = read_ids(table[id])[1]
    found = {name: screen(table[name], stay_of_row) for name in table.names if name not in task.keys}
    task = replace(task, person=person or find_person(table, id, found, stay_of_row))
    times = read_times(table[time], day_first) if time else None
    if times:
        task = with_clock(task, table, times, step, time_unit)
    verdicts |= found | dict.fromkeys(_reserved(names, task), "a name that Health Gym uses itself")
    verdicts |= dict.fromkeys(task.keys, "listed only to keep its place in written tables")
    if sum(verdicts[name] is None for name in names) > MAX_VARIABLES:
        raise HealthGymError(f"{table.label}: is past the limit of {MAX_VARIABLES} variables. Leave some columns out.")

    steps = Steps(table, task, times, columns=2 * len(names))
    if not are_enough(steps.people):
        raise HealthGymError(f"{table.label}: has fewer than {MIN_PEOPLE} people, so nothing about it can be released.")
    if tuple(names[: len(task.keys)]) == task.keys:
        names = names[len(task.keys) :]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cells of column", Notice)  # the draft itself says what it merges
        proposals = {
            name: ignored(name, why) if (why := verdicts[name]) else propose(table[name], steps) for name in names
        }
    chosen = list(with_flags(proposals, steps).values())
    if all(proposal.variable.role == "ignored" for proposal in chosen):
        raise HealthGymError(f"{table.label}: has no column that could be modelled without identifying someone.")
    toml = to_toml(_with_summary(task, chosen, steps), chosen, [_spelled(source, name) for name in actions])
    return Draft(parse_task(toml, f"the draft for {table.label}", complete=False), toml, chosen, steps)


def _spelled(source: Source, name: str) -> str:
    """A column's name as the table spells it."""
    if (place := source.find(name)) is None:
        raise source.lacks([name])
    return tidy(source.names[place])


def _reserved(names: Sequence[str], task: Task) -> set[str]:
    return {
        "step",
        f"{task.time} gap",
        f"{task.time} start hour",
        *(f"{name} (measured)" for name in names),
    }.intersection(names)


def _with_summary(task: Task, proposals: Sequence[Proposal], steps: Steps) -> Task:
    """The fields that depend on all the columns together."""
    variables = [proposal.variable for proposal in proposals]
    changing = [p.values for p in proposals if p.variable.role == "observed" and p.values is not None]
    blank_steps = np.logical_and.reduce([np.isnan(values) for values in changing]).sum() if changing else 0
    if task.gap and are_enough(steps.person_of_step[later := (gaps := steps.visit_gaps()) > 0]):
        task = replace(task, gap_range=safe_range(gaps[later], steps.person_of_step[later]))
    return replace(
        task,
        variables=tuple(variables),
        horizon=summaries.safe_horizon(steps.lengths, steps.people),
        omit_empty_steps=bool(steps.empty > blank_steps / 2 > 0),
        early_end="outcome" if any(variable.role == "outcome" for variable in variables) else "censored",
        quasi_identifiers=tuple(
            v.name for v in variables if v.role == "static" and suggests(v.name, "quasi-identifier")
        ),
    )
