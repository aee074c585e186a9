"""From the user's files and options to one table with a row for each stay and time, whatever their shape."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from healthgym_env.arguments import check_switches
from healthgym_env.errors import HealthGymError
from healthgym_env.tables.drafting.clock import stated_unit, with_clock
from healthgym_env.tables.drafting.gathering import gather
from healthgym_env.tables.drafting.keys import check_id, check_rows_are_patients, check_time
from healthgym_env.tables.drafting.linking import Candidate, is_dictionary, plan_links
from healthgym_env.tables.drafting.naming import suggests
from healthgym_env.tables.drafting.proposing import Proposal
from healthgym_env.tables.drafting.screening import find_person, screen
from healthgym_env.tables.drafting.shapes import Shape, find_clocks, find_shape, is_fixed, is_long, read_sample
from healthgym_env.tables.reading.formats import Source, TableLike, open_source
from healthgym_env.tables.reading.formats.moments import PLUS, with_moments
from healthgym_env.tables.reading.identities import read_stays
from healthgym_env.tables.reading.linked import Data
from healthgym_env.tables.reading.linked.folders import describe, is_parts, named_tables, open_named, pick
from healthgym_env.tables.reading.spelling import fold_name, tidy
from healthgym_env.tables.reading.table import Table, load_table
from healthgym_env.tables.reading.times import Times, read_times
from healthgym_env.tasks import Task, Variable
from healthgym_env.tasks.durations import SECONDS, step_seconds

_MEDS_SPLITS = "subject_splits"  # says nothing of the patients
_LONG_TABLE = "events"  # a file's own name could name a patient or a hospital


@dataclass(frozen=True)
class Request:
    """The options of `healthgym init`."""

    id: Sequence[str] = ()
    time: str | None = None
    step: str | None = None
    person: str | None = None
    actions: Sequence[str] = ()
    ignore: Sequence[str] = ()
    blanks: Sequence[str] = ()
    time_unit: str | None = None
    time_zone: str | None = None
    day_first: bool | None = None
    max_gap: float | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    tables: Sequence[str] = ()  # of a folder; by default, all
    dictionary: Sequence[TableLike] = ()
    item: str | None = None
    value: str | None = None
    top: int = 30
    wide: bool = False

    @classmethod
    def of(cls, **options: Any) -> Request:
        """One name will do for a list of them, and as in pandas, a name may be a number."""
        for name, given in options.items():
            if name in ("id", "actions", "ignore", "blanks", "tables", "dictionary"):
                many = given if isinstance(given, list | tuple | set) else [] if given is None else [given]
                options[name] = [own if name == "dictionary" else str(own) for own in many]
            elif name in ("time", "person", "item", "value") and given is not None:
                options[name] = str(given)
        if (request := cls(**options)).top < 1 or request.decimal not in (None, ".", ","):
            raise HealthGymError('`top` is at least 1, and `decimal` is "." or ",".')
        check_switches(wide=request.wide, day_first=False if request.day_first is None else request.day_first)
        return request

    @property
    def expected(self) -> list[str]:
        names = (*self.id, self.time, self.person, self.item, self.value, *self.actions, *self.ignore)
        return [name for name in names if name is not None]

    def task(self, ids: Sequence[str], person: str | None) -> Task:
        """Without a time or variables yet."""
        settings = {name: getattr(self, name) for name in ("max_gap", "day_first", "time_zone", "decimal", "sheet")}
        keys = {"id": ids[-1] if ids else None, "id_within": tuple(ids[:-1]), "person": person}
        return Task(name="custom", blanks=tuple(self.blanks), variables=(), **keys, **settings)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Layout:
    task: Task  # with its keys and clock
    table: Table
    times: Times | None
    names: Sequence[str]  # of the columns, read or not
    verdicts: dict[str, str | None]  # why each is ignored, if it is
    hints: Mapping[str, Proposal] = field(default_factory=dict)  # what linked tables say of a column
    remarks: Sequence[str] = ()


def lay_out(data: Data, request: Request) -> Layout:
    tables = named_tables(data)
    if tables is not None and (request.tables or not is_parts(data)):
        return _from_folder(tables, describe(data), request)
    if request.tables:
        raise HealthGymError(f"{describe(data)}: `--tables` chooses among the tables of a folder.")
    assert not isinstance(data, Mapping)
    source = open_source(data, request.expected, request.sheet)
    source.places([name for name in (request.time, request.item, request.value) if name])
    ids = [source.spelled(name) for name in request.id]
    task = request.task(ids, request.person and source.spelled(request.person))
    ignore = [tidy(source.names[place]) for place in map(source.find, request.ignore) if place is not None]
    if not request.wide and (sample := read_sample(source, task, ignore)):
        keys = ids or [name for name in sample.names if suggests(name, "person")][:1]
        shape = find_shape(sample, keys, Shape(request.time, item=request.item, value=request.value))
        moment, clock = [*keys, str(shape.time)], find_clocks(sample).get(str(shape.time))
        is_daily = (step_seconds(request.step or "") or 0) >= SECONDS["day"]
        if keys and clock and not is_daily and not is_fixed(sample, clock, moment):
            return lay_out(data, dataclasses.replace(request, time=f"{shape.time}{PLUS}{clock}"))
        if keys and (is_long(sample, keys, shape) or (request.item and shape.item)):
            task = replace(task, id=keys[-1])
            check_id(sample, task, [str(shape.time), str(shape.item)])
            return _linked([Candidate(_LONG_TABLE, source, sample)], [], task, source.label, request)
    if request.item or request.value or request.dictionary:
        raise HealthGymError(
            f"{source.label}: to read it as a long table, give `--id`, `--time`, `--item` and `--value`."
        )
    return _wide(source, task, request)


def _wide(source: Source, task: Task, request: Request) -> Layout:
    if request.time and not request.id:
        raise HealthGymError(f"{source.label}: a table with times needs `--id`, the column that names each stay.")
    task = replace(task, time=request.time and source.spelled(request.time), step=request.step or "index")
    names = [tidy(name) for name in source.names if tidy(name)]
    verdicts: dict[str, str | None] = {source.spelled(name): "as asked" for name in request.ignore}
    read = [name for name in names if name not in verdicts or name in (*task.keys, *task.id_within)]
    table = load_table(source, source.places(read), task, task.id_columns)
    stays, times = read_stays(table)[1], None
    if task.time:
        unit = stated_unit(task.time, request.time_unit)
        times = read_times(table[task.time], replace(task, dated=unit is None, time_unit=unit or "step"), stays)
        check_time(table, task, times, stays)
        given = unit if times.kind == "numbers" or request.time_unit else None
        task = with_clock(task, table.label, times, stays, request.step, given)
    if task.id:
        check_id(table, task, [task.time] if task.time else [])
    elif not task.person:
        check_rows_are_patients(table)
    are_people = not task.person and not suggests(str(task.id), "stay")
    found = {name: screen(table[name], stays, are_people) for name in table.names if name not in task.keys}
    named = [name for name in task.id_within if suggests(name, "person")]
    person = task.person or next(iter(named), None) or find_person(table, str(task.id), found, stays)
    return Layout(replace(task, person=person), table, times, names, found | verdicts)


def _from_folder(tables: list[tuple[str, TableLike]], label: str, request: Request) -> Layout:
    if not tables or not request.id:
        problem = "give `--id`, the column that names each stay" if tables else "holds no table"
        raise HealthGymError(f"{label}: {problem}.")
    task = request.task(request.id, request.person)
    chosen = [name for name, _ in tables if not request.tables and name != _MEDS_SPLITS] + [
        str(name) for name in request.tables
    ]
    picked = {next(own for own, table in tables if table is pick(tables, name, label)): None for name in chosen}
    sources, dictionaries, remarks = {}, [], []
    for name, table in tables:
        try:
            source = open_named(name, table, request.expected)
        except HealthGymError as error:
            if name in picked and request.tables:
                raise
            remarks += [f"{name} is left out: {error}"] * (name in picked)
            continue
        if is_dictionary(source, task):
            dictionaries.append(source)
        elif name in picked:
            sources[name] = source
    holders = [source for source in sources.values() if all(source.find(name) is not None for name in request.id)]
    if not holders:
        raise HealthGymError(f"{label}: no table has the column {' and '.join(map(repr, request.id))}.")
    task = request.task([holders[0].spelled(name) for name in request.id], request.person)
    candidates = []
    for name, source in sources.items():
        if (sample := read_sample(source, task)) and (clocks := find_clocks(sample)):
            source = with_moments(source, clocks.items())
            sample = read_sample(source, task)
        if sample:
            candidates.append(Candidate(name, source, sample))
        else:
            remarks.append(f"{name} is left out: it has no rows.")
    return _linked(candidates, dictionaries, task, label, request, remarks)


def _linked(
    candidates: Sequence[Candidate],
    dictionaries: Sequence[Source],
    task: Task,
    label: str,
    request: Request,
    remarks: Sequence[str] = (),
) -> Layout:
    given = [open_source(table) for table in request.dictionary]
    shape = Shape(request.time, item=request.item, value=request.value)
    if task.person and not any(own.spelled([task.person]) for own in candidates):
        raise HealthGymError(f"{label}: no table has the column {task.person!r}.")
    plan = plan_links(candidates, [*given, *dictionaries], task, shape, request.top)
    for name in request.ignore:
        kept = [hint for hint in plan.hints if not _is_called(hint.variable, name)]
        if len(kept) == len(plan.hints) and all(own.source.find(name) is None for own in candidates):
            raise HealthGymError(f"{label}: has no column or proposed item {name!r} to ignore.")
        plan.hints = kept
    if not any(table.stays or table.has_events for table in plan.tables):
        raise HealthGymError(f"{label}: no table has one row for each {task.id!r}, or that column and a time.")
    sources = {own.name: own.source for own in candidates}
    task, table = gather(plan, sources, label, request.time, request.step, request.time_unit)
    notes = {hint.variable.name: hint.note for hint in plan.hints}
    hints = {variable.name: Proposal(variable, notes[variable.name]) for variable in task.variables}
    stays, are_people = read_stays(table)[1], not task.person and not suggests(str(task.id), "stay")
    verdicts = {
        name: screen(table[name], stays, are_people, hint.variable) if name in table.names else hint.note
        for name, hint in hints.items()
    }
    return Layout(task, table, None, list(hints), verdicts, hints, [*remarks, *plan.remarks])


def _is_called(variable: Variable, name: str) -> bool:
    """By its own name, or by its item's code or its column."""
    assert variable.origin is not None
    return fold_name(name) in map(fold_name, (variable.name, *(variable.origin.items or [variable.origin.column])))
