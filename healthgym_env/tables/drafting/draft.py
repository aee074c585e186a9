"""Drafting a task from a table. The task travels inside the model, so it holds nothing that is one person's."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from healthgym_env.disclosure import MIN_PEOPLE, are_enough, summaries
from healthgym_env.disclosure.ranges import safe_range
from healthgym_env.errors import HealthGymError, Notice, notify
from healthgym_env.limits import MAX_VARIABLES
from healthgym_env.tables.drafting.flags import with_flags
from healthgym_env.tables.drafting.naming import suggests
from healthgym_env.tables.drafting.opening import Layout, Request, lay_out
from healthgym_env.tables.drafting.proposing import Proposal, ignored, propose
from healthgym_env.tables.drafting.template import to_toml
from healthgym_env.tables.reading.advice import explain_binning
from healthgym_env.tables.reading.linked import Data
from healthgym_env.tables.reading.spelling import fold_name
from healthgym_env.tables.reading.steps import Steps
from healthgym_env.tasks import Task, parse_task


@dataclass(frozen=True)
class Draft:
    task: Task
    toml: str  # the task, with comments
    proposals: Sequence[Proposal]
    steps: Steps
    remarks: Sequence[str] = field(default_factory=list)  # on the tables, for the user's eyes only


def draft_task(
    data: Data, id: str | Sequence[str] = (), time: str | None = None, step: str | None = None, **options: Any
) -> Task:
    """The task that `healthgym init` would write. The options are the fields of `Request`."""
    draft = make_draft(data, id, time, step, **options)
    left_out = [p for p in draft.proposals if p.variable.role == "ignored" and p.variable.name not in draft.task.keys]
    if left_out:
        notify(f"The draft ignores {', '.join(f'{p.variable.name!r} ({p.note})' for p in left_out)}.")
    for remark in draft.remarks:
        notify(remark)
    return draft.task


def make_draft(
    data: Data, id: str | Sequence[str] = (), time: str | None = None, step: str | None = None, **options: Any
) -> Draft:
    """Propose a task for data whose stays are named by the columns `id`. What is not given is judged from the data."""
    request = Request.of(id=id, time=time, step=step, **options)
    layout = lay_out(data, request)
    task, label, verdicts = layout.task, layout.table.label, _verdicts(layout)
    if sum(verdict is None for verdict in verdicts.values()) > MAX_VARIABLES:
        raise HealthGymError(f"{label}: is past the limit of {MAX_VARIABLES} variables. Leave some columns out.")
    steps = Steps(layout.table, task, layout.times, columns=2 * len(verdicts))
    if not are_enough(steps.people):
        raise HealthGymError(f"{label}: has fewer than {MIN_PEOPLE} people, so nothing about it can be released.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cells of column", Notice)  # the draft itself says what it merges
        proposals = {
            name: ignored(name, why) if why else propose(steps.table[name], steps, layout.hints.get(name))
            for name, why in verdicts.items()
        }
    chosen = list(with_flags(proposals, steps).values())
    if all(proposal.variable.role == "ignored" for proposal in chosen):
        raise HealthGymError(f"{label}: has no column that could be modelled without identifying someone.")
    # The name of an item, unlike that of a column, is a cell of the table.
    listed = [p for p in chosen if p.variable.role != "ignored" or not _is_item(layout.hints.get(p.variable.name))]
    remarks = [*layout.remarks, *filter(None, [explain_binning(steps, task)])]
    toml = to_toml(_with_summary(task, listed, steps), listed, _spelled(request.actions, verdicts, label))
    return Draft(parse_task(toml, f"the draft for {label}", complete=False), toml, chosen, steps, remarks)


def _verdicts(layout: Layout) -> dict[str, str | None]:
    """For each column that the task lists, why it is ignored, if it is."""
    task, names = layout.task, list(layout.names)
    timing = ("step", f"{task.time} gap", f"{task.time} start hour")
    reserved = {*timing, *(f"{name} (measured)" for name in names)}
    verdicts = layout.verdicts | dict.fromkeys(reserved, "a name that Health Gym uses itself")
    verdicts |= dict.fromkeys(task.keys, "listed only to keep its place in written tables")
    if tuple(names[: len(task.keys)]) == task.keys:
        names = names[len(task.keys) :]
    return {name: verdicts[name] for name in names}


def _is_item(hint: Proposal | None) -> bool:
    return bool(hint and hint.variable.origin and hint.variable.origin.items)


def _spelled(actions: Sequence[str], names: Mapping[str, object], label: str) -> list[str]:
    spellings = {fold_name(name): name for name in names}
    if unknown := [name for name in actions if fold_name(name) not in spellings]:
        raise HealthGymError(f"{label}: has no column or item {unknown[0]!r}. It has: {', '.join(map(repr, names))}.")
    return [name if name in names else spellings[fold_name(name)] for name in actions]


def _with_summary(task: Task, proposals: Sequence[Proposal], steps: Steps) -> Task:
    """The fields that depend on all the columns together."""
    variables = [proposal.variable for proposal in proposals]
    changing = [p.values for p in proposals if p.variable.role not in ("static", "outcome") and p.values is not None]
    blank_steps = np.logical_and.reduce([np.isnan(values) for values in changing]).sum() if changing else 0
    if task.gap and are_enough(steps.person_of_step[later := (gaps := steps.visit_gaps()) > 0]):
        task = replace(task, gap_range=safe_range(gaps[later], steps.person_of_step[later]))
    used = {variable.origin.table for variable in variables if variable.origin and variable.role != "ignored"}
    may_name_people = task.person and not task.stay_gap and not any(table.stays for table in task.tables)
    return replace(
        task,
        tables=tuple(table for table in task.tables if table.stays or table.name in used or may_name_people),
        variables=tuple(variables),
        align=task.align if steps.alignment == "first" else steps.alignment,
        first_time=steps.first_time(),
        horizon=summaries.safe_horizon(steps.lengths, steps.people),
        omit_empty_steps=bool(blank_steps and (steps.table.is_binned or steps.empty > blank_steps / 2)),
        early_end="outcome" if any(variable.role == "outcome" for variable in variables) else "censored",
        quasi_identifiers=tuple(
            v.name for v in variables if v.role == "static" and suggests(v.name, "quasi-identifier")
        ),
    )
