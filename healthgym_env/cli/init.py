"""`healthgym init`"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

from healthgym_env.files import atomic_path, check_writable, write_text
from healthgym_env.tables.drafting import Draft, Request, make_draft
from healthgym_env.tasks import Variable

_DATA = "a table (CSV, Excel, SPSS, Stata, SAS, Parquet or Feather), or a folder of tables"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", help=_DATA)
    parser.add_argument("--id", nargs="+", default=(), metavar="COLUMN", help="names each stay; none for a flat table")
    parser.add_argument("--time", metavar="COLUMN", help="dates or numbers; leave it out for one row a patient")
    parser.add_argument("--step", help="a duration such as 1h or 1d, visit, or index (default: judged from the times)")
    parser.add_argument("--out", required=True, metavar="TASK.toml")
    parser.add_argument("--person", metavar="COLUMN", help="joins one person's stays (default: looked for)")
    parser.add_argument("--actions", nargs="+", default=(), metavar="COLUMN", help="what an agent sets")
    parser.add_argument("--ignore", nargs="+", default=(), metavar="COLUMN", help="further columns to leave out")

    cells = parser.add_argument_group("where a file is ambiguous")
    cells.add_argument("--sheet", help="of a workbook (default: the one that has the named columns)")
    cells.add_argument("--blanks", nargs="+", default=(), metavar="TEXT", help="further spellings of an empty cell")
    cells.add_argument("--decimal", choices=(".", ","), metavar="MARK", help=". or , for numbers such as 1.234")
    cells.add_argument("--time-unit", metavar="UNIT", help="of a time column of numbers, such as minute or day")
    cells.add_argument("--time-zone", metavar="ZONE", help="of dates that state none, such as Europe/Berlin")
    cells.add_argument("--max-gap", type=float, metavar="TIME", help="the longest true gap in a stay, in that unit")
    order = cells.add_mutually_exclusive_group()
    order.add_argument("--day-first", action="store_true", default=None, help="03/04/2024 is in April")
    order.add_argument("--month-first", action="store_false", default=None, dest="day_first", help="it is in March")

    long = parser.add_argument_group("long and linked tables")
    long.add_argument("--tables", nargs="+", default=(), metavar="NAME", help="of a folder (default: all)")
    long.add_argument("--item", metavar="COLUMN", help="says what each row measures (default: looked for)")
    long.add_argument("--value", metavar="COLUMN", help="says how much (default: looked for)")
    long.add_argument("--dictionary", nargs="+", default=(), metavar="FILE", help="gives the items' codes their names")
    long.add_argument("--top", type=int, default=Request.top, metavar="N", help="items to propose from each table")
    long.add_argument("--wide", action="store_true", help="it has a column for each variable, though it looks long")


def run(args: argparse.Namespace) -> None:
    out = Path(args.out)
    check_writable(out, inputs=[args.data, *args.dictionary])
    draft = make_draft(args.data, **{field.name: getattr(args, field.name) for field in fields(Request)})
    if out.is_file() and (old := out.read_bytes()) and old.replace(b"\r", b"") != draft.toml.encode():
        print(f"The earlier {out} is kept as {_back_up(out, old)}.")
    write_text(out, draft.toml)
    print(*_describe_rows(draft), "", *_describe_columns(draft), "", sep="\n")
    print(f"Wrote {out}. It travels inside the model, so read it. Left to you:")
    if draft.task.time and not draft.task.actions:
        print('  actions  for an environment, list the treatment columns in its first line: actions = ["column"]')
    if draft.task.time:
        print("  reward   pass reward=f(row, action, next_row, done) to gym.make or to_d3rlpy")
    print(f'  train    healthgym train "{args.data}" --task "{out}" --out model.hgym')


def _back_up(path: Path, content: bytes) -> Path:
    """Any earlier version may hold the user's edits, so no backup replaces another."""
    names = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
    kept = next(name for name in names if not name.exists() or (name.is_file() and name.read_bytes() == content))
    with atomic_path(kept) as partial:
        partial.write_bytes(content)
    return kept


def _describe_rows(draft: Draft) -> Iterator[str]:
    task, steps = draft.task, draft.steps
    yield from draft.remarks
    people = f"{steps.people.max() + 1:,} people, by {task.person!r}" if task.person else "as many people"
    yield f"{len(steps.ids):,} stays of {people}." + " If one person can have several, give --person." * (
        not task.person
    )
    if task.time:
        origin = "the midnight before each stay" if task.time_of_day else "each stay's start"
        origin += f", which is at {task.first_time:g}" if task.first_time else ""
        unit = "" if task.time_unit == "step" else f", and time is in {task.time_unit}s from {origin}"
        yield f"The step is {task.step!r}{unit}. Episodes last up to {task.horizon:,} steps."
    if task.time and not task.tables:
        yield f"Of {steps.count:,} steps, {steps.empty:,} have no row; {steps.merged:,} rows are merged into another."
    if task.stay_gap:
        yield f"A person's next stay starts after {task.stay_gap:g} {task.time_unit}s without any of the variables."


def _describe_columns(draft: Draft) -> Iterator[str]:
    notes = {proposal.variable.name: proposal.note for proposal in draft.proposals}
    listed = {variable.name: variable for variable in draft.task.variables}
    variables = [listed.get(p.variable.name, p.variable) for p in draft.proposals]
    variables = [variable for variable in variables if variable.name not in draft.task.keys]
    width = min(max(len(variable.name) for variable in variables), 40)
    for variable in variables:
        details = "; ".join(filter(None, [_describe(variable), notes[variable.name]]))
        yield f"  {variable.name:<{width}}  {variable.role:<12}  {details}"


def _describe(variable: Variable) -> str:
    if variable.role == "ignored":
        return ""
    if variable.is_numeric:
        text = "{:g} to {:g}".format(*variable.bounds) + f" {variable.unit}" * bool(variable.unit)
        text += f" in doses of {', '.join(variable.level_names)}" * bool(variable.doses)
    else:
        names = [name or "(blank)" for name in variable.level_names]
        text = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
    if variable.role == "action":
        text += "; a blank means " + ("unchanged" if variable.carries else "none given")
    return text + f"; measured where {variable.flag!r} is 1" * bool(variable.flag)
