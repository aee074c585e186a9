"""A long table's commonest items, as variables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from healthgym_env.disclosure import count_people, is_enough
from healthgym_env.tables.drafting.naming import ranked, rate_unit
from healthgym_env.tables.drafting.proposing import Proposal
from healthgym_env.tables.drafting.shapes import Shape, levels_of
from healthgym_env.tables.reading.cells import Column
from healthgym_env.tables.reading.formats import Source
from healthgym_env.tables.reading.linked.batches import Vocabulary, fold_item, unskipped
from healthgym_env.tables.reading.linked.units import SAME, conversion
from healthgym_env.tables.reading.spelling import NUMBER_BLANKS, is_text, tidy
from healthgym_env.tables.reading.table import Table, load_batches, load_table
from healthgym_env.tasks import Task, Variable
from healthgym_env.tasks.durations import unit_name
from healthgym_env.tasks.links import LinkedTable, Origin

_BIRTH = ("meds_birth", "birth", "dob")
_UNITS, _KEYS = 2**12, 2**30  # an item, a unit and a key share one 64-bit number


@dataclass
class Item:
    code: str  # as the table first spells it
    rows: int
    numbers: int  # rows with a number
    words: int  # rows with other text
    untimed: int
    people: int = 0
    units: Counter[str] = field(default_factory=Counter)  # people with each

    @property
    def is_static(self) -> bool:
        return self.untimed > self.rows / 2


def count_items(
    source: Source, table: LinkedTable, shape: Shape, who: Sequence[str], people: Table | None, task: Task
) -> list[Item]:
    """One pass over the table. Its columns `who` name a person, or hold a key whose person `people` gives."""
    names = [*who, shape.time, shape.item, shape.value, shape.text, shape.unit, *table.skip]
    places = source.places(list(dict.fromkeys(name for name in names if name)))
    keys, folded, units, spellings = Vocabulary(), Vocabulary(), Vocabulary(), dict[str, str]()
    units.encode(pa.array([""]))
    counts, triples = np.zeros((4, 0), dtype=np.int64), [np.empty(0, np.int64)]
    for batch, _ in unskipped(load_batches(source, places, task, who), table):
        column, owners = batch[str(shape.item)], keys.encode_keys(batch, who)
        texts = [tidy(text) for text in column.distinct[0].to_pylist()]
        spellings = dict(zip(map(fold_item, texts), texts, strict=True)) | spellings
        items = column.spread(folded.encode(pa.array(map(fold_item, texts), pa.string())), blank=-1).astype(np.int64)
        values = batch[str(shape.value)]
        is_number = np.isfinite(values.parsed.values) | values.unclear
        is_word = ~is_number & _is_filled(batch[str(shape.text)]) if not is_number.all() else ~is_number
        is_untimed = ~_is_filled(batch[str(shape.time)], quickly=True)
        known = (items >= 0) & (owners >= 0)
        kinds = (known, is_number, is_word, is_untimed)
        tallies = [np.bincount(items[known & rows], minlength=len(folded)) for rows in kinds]
        counts = np.pad(counts, ((0, 0), (0, len(folded) - counts.shape[1]))) + tallies
        unit = _encode_units(batch[shape.unit], units) * is_number if shape.unit else 0
        triples.append(_distinct(((items * _UNITS + unit) * _KEYS + owners)[known]))
    found = [Item(spellings[text], *counts[:, place].tolist()) for place, text in enumerate(folded.texts.to_pylist())]
    _count_people(found, _distinct(np.concatenate(triples)), _people_of(keys, people), units.texts.to_pylist())
    return [item for item in found if item.code]


def propose_items(items: Sequence[Item], table: LinkedTable, shape: Shape, top: int) -> list[Proposal]:
    """The `top` commonest items, by people times rows, and those that describe a patient once and for all."""
    items = [item for item in items if is_enough(np.array(item.people))]
    items.sort(key=lambda item: (not item.is_static, -item.people * item.rows, item.code))
    valued = [item for item in items if item.numbers or (item.words and not shape.is_dose)]
    proposals = [proposal for item in valued if (proposal := _propose_item(item, table, shape))]
    proposals = proposals[: top + sum(item.is_static for item in valued)]
    groups: dict[str, list[str]] = {}
    for item in items:
        if fold_item(item.code) in _BIRTH:
            origin = Origin(table.name, str(shape.time), (item.code,), age=True)
            proposals.append(Proposal(Variable("age", role="static", unit="years", origin=origin)))
        elif item.is_static and item not in valued and "//" in item.code:  # as MEDS writes GENDER//F
            groups.setdefault(item.code.rpartition("//")[0], []).append(item.code)
    for name, codes in groups.items():
        origin = Origin(table.name, str(shape.item), tuple(sorted(codes)))
        proposals.append(Proposal(Variable(name, "categorical", "static", origin=origin)))
    return proposals


def propose_drug(sample: Table, keys: Sequence[str], table: LinkedTable, shape: Shape) -> list[Proposal]:
    """For a table of one drug, which takes the table's name."""
    item, units = Item(table.name, rows=1, numbers=1, words=0, untimed=0), Vocabulary()
    units.encode(pa.array([""]))
    if shape.unit:
        places, people = _encode_units(sample[shape.unit], units), levels_of(sample, keys)
        for place, unit in enumerate(units.texts.to_pylist()[1:], 1):
            item.units[unit] = count_people(people[places == place])
    proposal = _propose_item(item, table, shape)
    return [proposal] if proposal else []


def look_up(dictionary: Source, item: str, codes: Iterable[str], task: Task) -> dict[str, str]:
    """The names that a dictionary table gives these codes of a column named `item`."""
    names = [tidy(name) for name in dictionary.names if tidy(name)]
    key = dictionary.spelled(item) if dictionary.find(item) is not None else [*ranked(names, "item"), *names][0]
    labels = [name for name in (*ranked(names, "label"), *names) if name != key]
    if not labels:
        return {}
    table = load_table(dictionary, dictionary.places([key, labels[0]]), task, ())
    codes, keys = list(codes), table[key].cells.cast(pa.string())
    rows = pc.index_in(pa.array(codes, pa.string()), pc.utf8_trim_whitespace(keys).combine_chunks())
    found = table[labels[0]].cells.take(rows).to_pylist()
    return {code: " ".join(str(label).split()) for code, label in zip(codes, found, strict=True) if label}


def _propose_item(item: Item, table: LinkedTable, shape: Shape) -> Proposal | None:
    is_numeric = item.numbers >= item.words or shape.is_dose
    origin = Origin(table.name, str(shape.value if is_numeric else shape.text), (item.code,) * bool(shape.item))
    variable = Variable(item.code, role="static" if item.is_static else "observed", origin=origin)
    if not is_numeric:
        return Proposal(replace(variable, type="categorical"))
    unit = next((unit for unit, people in item.units.most_common() if is_enough(np.array(people))), "")
    factors = {conversion(other, unit or min(item.units)) for other in item.units}
    if not unit and len(factors) > 1:
        return None
    notes = ["other units are converted"] * bool(factors - {SAME, None})
    notes += ["rows in units that cannot be converted are left out"] * (None in factors)
    if shape.is_dose:
        variable = replace(variable, role="co-treatment", blank="default", default=0.0, aggregate="sum")
    elif "output" in f"{table.name} {item.code}".lower() and conversion(unit or item.code.split("//")[-1], "ml"):
        variable = replace(variable, blank="default", default=0.0, aggregate="sum")
        notes.append("volumes add up within a step")
    amount, _, last = unit.rpartition("/")
    per = unit_name(last.strip()) if amount or shape.is_rate else None
    if shape.is_dose and (shape.is_rate or (per and shape.stop)):
        if per:
            unit = amount.strip()
        elif not (per := rate_unit(str(shape.value))):
            notes.append("its rate is taken to be for an hour")
        variable = replace(variable, origin=replace(origin, per=per or "hour"))
    return Proposal(replace(variable, unit=unit), "; ".join(notes))


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """`np.unique` hashes whole numbers, which is many times slower than sorting them."""
    numbers = np.sort(numbers)
    return numbers[np.diff(numbers, prepend=-1) > 0]


def _is_filled(column: Column, quickly: bool = False) -> np.ndarray:
    if quickly or not is_text(column.cells):
        return ~column.cells.is_null(nan_is_null=True).to_numpy()
    blanks = [column.is_blank(text, NUMBER_BLANKS) for text in column.distinct[0].to_pylist()]
    return ~column.spread(np.array(blanks, dtype=bool), blank=True)


def _encode_units(column: Column, units: Vocabulary) -> np.ndarray:
    texts = ["" if column.is_blank(text) else tidy(text) for text in column.distinct[0].to_pylist()]
    return column.spread(units.encode(pa.array(texts, pa.string())), blank=0).clip(max=_UNITS - 1)


def _people_of(keys: Vocabulary, people: Table | None) -> np.ndarray:
    """Each key's person, or -1 for a key that no stay has."""
    if people is None:
        return np.arange(len(keys))
    found = np.full(len(keys) + 1, -1)
    found[keys.find(people["key"].cells.combine_chunks())] = people["person"].distinct[1]
    return found[:-1]


def _count_people(items: Sequence[Item], triples: np.ndarray, people: np.ndarray, units: Sequence[str]) -> None:
    triples = triples[people[triples % _KEYS] >= 0]
    bounds = np.searchsorted(triples, np.arange(len(items) + 1) * _UNITS * _KEYS)
    for item, own in zip(items, np.split(triples, bounds[1:-1]), strict=False):
        owners, unit = people[own % _KEYS], own // _KEYS % _UNITS
        item.people = count_people(owners)
        item.units.update({units[place]: count_people(owners[unit == place]) for place in _distinct(unit) if place})
