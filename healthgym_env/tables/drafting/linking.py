"""How a folder's tables, or one long table, join into stays, and which variables they offer."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from healthgym_env.tables.drafting.items import count_items, look_up, propose_drug, propose_items
from healthgym_env.tables.drafting.naming import ranked, suggests
from healthgym_env.tables.drafting.proposing import Proposal, is_measurement
from healthgym_env.tables.drafting.screening import DATES, find_person, screen
from healthgym_env.tables.drafting.shapes import (
    Shape,
    count_levels,
    find_shape,
    find_times,
    holds_dates,
    is_fixed,
    is_long,
    is_plain,
    levels_of,
    never_happened,
    other_specimens,
)
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.identities import key_texts
from healthgym_env.tables.reading.spelling import fold_name
from healthgym_env.tables.reading.table import Table, load_table
from healthgym_env.tasks import Task, Variable
from healthgym_env.tasks.links import LinkedTable, Origin


@dataclass(frozen=True)
class Candidate:
    name: str
    source: Source
    sample: Table  # its first rows

    def spelled(self, names: Sequence[str]) -> list[str]:
        """These columns as the table spells them; none, unless it has them all."""
        own = {fold_name(name): name for name in self.sample.names}
        return [own[fold_name(name)] for name in names] if all(fold_name(name) in own for name in names) else []

    def is_unique(self, names: Sequence[str]) -> bool:
        return count_levels(self.sample, names) == len(self.sample)


@dataclass
class Plan:
    """The tables of a draft, and its variables before their values are seen."""

    task: Task
    tables: list[LinkedTable] = field(default_factory=list)
    hints: list[Proposal] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def plan_links(
    candidates: Sequence[Candidate], dictionaries: Sequence[Source], task: Task, given: Shape, top: int
) -> Plan:
    stays = _find_stays_table(candidates, task, given)
    plan = Plan(replace(task, person=task.person or _find_person(stays, candidates, task)))
    joins = {own.name: _find_join(own, stays, plan.task, given) for own in candidates if own is not stays}
    for own in candidates:
        if own is stays:
            continue
        by, shape = joins[own.name]
        if not by or (shape.time is None and not own.is_unique(list(by))):
            reason = "several rows for a patient, and no time" if by else "no column that joins it to the stays"
            plan.remarks.append(f"{own.name} is left out: it has {reason}.")
            continue
        by_default = by == {name: name for name in task.id_columns}
        table = LinkedTable(name=own.name, by={} if by_default else by, time=shape.time, stop=shape.stop)
        skip = never_happened(own.sample, shape) | other_specimens(own.sample, shape) if shape.time else {}
        table = replace(table, item=shape.item, unit=shape.unit, skip=skip)
        plan.remarks += [f"{own.name}: rows whose {name!r} is {' or '.join(skip[name])} are skipped." for name in skip]
        plan.tables.append(table)
        plan.hints += _columns(own, table, shape, [*by, *own.spelled(plan.task.keys[:1])], by, plan.task)
        if shape.item:
            plan.hints += _items(own, table, shape, by, stays, dictionaries, plan, top)
        elif shape.value:
            plan.hints += propose_drug(own.sample, list(by), table, shape)
    samples = {own.name: own.sample for own in candidates}
    timed = [samples[table.name][table.time] for table in plan.tables if table.time]
    are_dates = not timed or holds_dates(timed[0])
    if stays:
        plan.tables.insert(0, _stays_table(stays, are_dates) if timed else LinkedTable(name=stays.name, stays=True))
        plan.hints[:0] = _columns(stays, plan.tables[0], Shape(), stays.spelled(task.id_columns), {}, plan.task)
    if not (timed and are_dates):
        plan.hints = [hint for hint in plan.hints if not (hint.variable.origin and hint.variable.origin.age)]
    plan.hints.sort(key=lambda hint: (hint.variable.role not in ("static", "ignored"), hint.variable.is_treatment))
    plan.hints = list(_named_apart(plan.hints, plan.task))
    return plan


def is_dictionary(source: Source, task: Task) -> bool:
    """Whether a table gives names to codes, and says nothing of patients."""
    has_patients = any(suggests(name, "person") or suggests(name, "stay") for name in ranked(source.names, "key"))
    labels = ranked(source.names, "label")[:1]
    has_codes = any(name not in labels for name in ranked(source.names, "item"))
    return bool(labels) and has_codes and not has_patients and source.find(str(task.id)) is None


def _find_stays_table(candidates: Sequence[Candidate], task: Task, given: Shape) -> Candidate | None:
    """Of those with one row for each id, the one that says when, or else the longest."""
    listing = [
        own
        for own in candidates
        if (keys := own.spelled(task.id_columns))
        and own.is_unique(keys)
        and not find_shape(own.sample, keys, given).stop
    ]
    return max(listing, key=lambda own: (bool(find_times(own.sample, "start")), len(own.sample)), default=None)


def _find_person(stays: Candidate | None, candidates: Sequence[Candidate], task: Task) -> str | None:
    if suggests(str(task.id), "person"):
        return None
    for own in [stays] if stays else candidates:
        if keys := own.spelled(task.id_columns):
            sample = own.sample.take(np.flatnonzero(own.sample[keys[-1]].cells.is_valid().to_numpy()))
            owners = levels_of(sample, keys)
            names = [name for name in sample.names if name != keys[-1] and (stays or suggests(name, "person"))]
            verdicts = {name: screen(sample[name], owners) for name in names}
            if len(sample) and (found := find_person(sample, keys[-1], verdicts, owners)):
                return found
            # Other tables may be joined by it, even if nobody here has two stays.
            named = (name for name in names if suggests(name, "person") and verdicts[name] != DATES)
            if found := next((name for name in named if count_levels(sample, [name]) > 3), None):
                return found
    return None


def _find_join(own: Candidate, stays: Candidate | None, task: Task, given: Shape) -> tuple[dict[str, str], Shape]:
    """Statics join by a key that is unique among them. Events join by the stay if most name one, or else the person."""
    others = [name for name in ranked(stays.sample.names, "key") if name not in task.keys] if stays else []
    choices = [task.id_columns, *([name] for name in (task.person, *others) if name)]
    joins = [dict(zip(keys, names, strict=True)) for names in choices if (keys := own.spelled(names))]
    if not joins and (keys := own.spelled(["id"])):  # patients.id, which other tables call patient_id
        stem = fold_name(own.name).removesuffix("s")
        joins = [{keys[0]: names[-1]} for names in choices if names and fold_name(names[-1]).startswith(stem)]
    if not joins:
        return {}, Shape()
    shape = find_shape(own.sample, [key for by in joins for key in by], given)
    is_told = given.item and own.spelled([given.item])
    if not (is_told or is_long(own.sample, list(joins[0]), shape, has_company=True)):
        shape = Shape(shape.time)
    if not shape.value and (static := next((by for by in joins if own.is_unique(list(by))), None)):
        return static, Shape()
    usable = joins if stays and find_times(stays.sample, "start") else joins[:1]
    filled = (by for by in usable if all(own.sample[key].cells.null_count < 0.1 * len(own.sample) for key in by))
    by = next(filled, usable[0])
    return (by if stays or list(by.values()) == list(task.id_columns) else {}), shape


def _stays_table(stays: Candidate, are_dates: bool) -> LinkedTable:
    starts, stops = (
        [name for name in find_times(stays.sample, job) if holds_dates(stays.sample[name]) == are_dates]
        for job in ("start", "stop")
    )
    if offsets := [name for name in stops if name.lower().endswith("offset")]:  # they count from the stay's start
        stop = min(offsets, key=lambda name: np.nanmedian(stays.sample[name].parsed.values))
        return LinkedTable(name=stays.name, stays=True, stop=stop)
    start = next(iter(starts), None)
    return LinkedTable(name=stays.name, stays=True, time=start, stop=start and next(iter(stops), None))


def _columns(
    own: Candidate, table: LinkedTable, shape: Shape, keys: Collection[str], by: Mapping[str, str], task: Task
) -> Iterator[Proposal]:
    """A variable for each column that is no key and has no job. In a long table, only for those fixed in a stay."""
    jobs = {table.time, table.stop, shape.item, shape.value, shape.text, shape.unit, *table.skip}
    by_stay = not by or list(by.values()) == list(task.id_columns)
    centres = own.spelled(task.id_within) if table.stays or shape.time else []
    owners = levels_of(own.sample, list(by) or own.spelled(task.id_columns))
    for name in own.sample.names:
        column, origin = own.sample[name], Origin(table.name, name)
        if name in jobs or (name in keys and name not in centres) or not is_plain(column):
            continue
        if fold_name(name) in map(fold_name, task.keys) or column.cells.null_count == len(own.sample):
            continue
        is_static = not shape.time or (by_stay and is_fixed(own.sample, name, list(by)))
        is_key = ranked([name], "key") and name not in centres
        if (shape.value and (is_key or not is_static)) or (shape.time and count_levels(own.sample, [name]) == 1):
            continue
        if suggests(name, "birth") and (holds_dates(column) or ranked([name], "year of birth")) and is_static:
            yield Proposal(Variable("age", role="static", unit="years", origin=replace(origin, age=True)))
        elif verdict := screen(column, owners):  # now, since the mean of a step's identifiers looks like a reading
            yield Proposal(Variable(name, role="ignored", origin=origin), verdict)
        elif is_static:
            yield Proposal(Variable(name, "categorical", "static", origin=origin))
        else:
            yield Proposal(Variable(name, "numeric" if is_measurement(column) else "categorical", origin=origin))


def _items(
    own: Candidate,
    table: LinkedTable,
    shape: Shape,
    by: Mapping[str, str],
    stays: Candidate | None,
    dictionaries: Sequence[Source],
    plan: Plan,
    top: int,
) -> list[Proposal]:
    task, people, who = plan.task, None, list(by)
    if stays:
        names = [*by.values(), *([task.person] if task.person else task.id_columns)]
        listed = load_table(stays.source, stays.source.places(list(dict.fromkeys(names))), task, ())
        parts = {"key": list(by.values()), "person": names[len(by) :]}
        columns = {job: partial(Column.of, job, key_texts(listed, own), "") for job, own in parts.items()}
        people = Table(listed.label, columns, np.arange(len(listed)), ())
    elif task.person:
        who = own.spelled([task.person]) or who
    items = count_items(own.source, table, shape, who, people, task)
    hints = propose_items(items, table, shape, top)
    codes = [hint.variable.name for hint in hints]
    labels = dict(own.sample[str(shape.item)].value_labels)
    for dictionary in dictionaries:
        labels = look_up(dictionary, str(shape.item), codes, task) | labels
    kind = "drugs" if shape.is_dose else "measurements"
    plan.remarks.append(
        f"{own.source.label} has one row for each {kind[:-1]}: {shape.item!r} says which, and {shape.value!r} how "
        f"much. Of its {len(items):,} {kind}, the commonest are proposed (--top {top})."
    )
    named = (replace(hint.variable, name=labels.get(hint.variable.name, hint.variable.name)) for hint in hints)
    return [Proposal(variable, hint.note) for variable, hint in zip(named, hints, strict=True)]


def _named_apart(hints: Sequence[Proposal], task: Task) -> Iterator[Proposal]:
    """A name that is taken gets its item or its table after it. Only one age is kept."""
    taken, has_age = {fold_name(name) for name in (*task.keys, "time", "stay", "step")}, False
    for hint in hints:
        name, origin = hint.variable.name, hint.variable.origin
        assert origin is not None
        if origin.age and (has_age or "age" in taken):
            continue
        has_age |= origin.age
        extras = (*origin.items[:1], origin.table, len(taken))
        choices = [name, *(f"{name} ({extra})" for extra in extras if extra != name)]
        name = next(choice for choice in choices if fold_name(choice) not in taken)
        taken.add(fold_name(name))
        yield Proposal(replace(hint.variable, name=name), hint.note)
