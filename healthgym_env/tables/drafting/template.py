"""A drafted task as TOML, with comments for the person who will edit it."""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from healthgym_env.tables.drafting.proposing import Proposal
from healthgym_env.tasks import Task

_HEAD = """\
# Drafted by `healthgym init`, and ready for `healthgym train` as it stands.
# This task travels inside the model, so read it as something that others will see.

# To get an environment, list the columns that an agent sets, such as ["dose"]. Each then takes the fields of its
# `as_action` line: its dose bins, and whether a blank is the default (none given) or the previous row's value.
"""
_VARIABLES = """
# A variable is observed (it changes over time), unless its role is static, outcome, action, co-treatment or ignored.
# Rows in one step combine by their mean, or the last level; set `aggregate` to sum, min, max, first or last instead.
"""
_TABLES = """
# Each table is a file in the folder. Its rows join the stays by the id, or by the columns under `by`. To leave rows or
# stays out, give their table a line such as: skip = { ward = ["A", "B"] }
"""
_COMMENTS = {
    "align": 'rows keep a schedule, so each goes to the "nearest" step, or to the step of the "clock" that it lies in',
    "stay_gap": "a longer time without any of the variables starts a person's next stay",
    "time_unit": "of the time column's numbers, and of time in samples",
    "step": '"index", "visit", or a duration such as "4h"',
    "dated": "samples count time from each stay's start instead",
    "time_of_day": "but from the midnight before it, so that they keep the hour of the day",
    "first_time": "at which samples start, as most stays do",
    "omit_empty_steps": "as in the table, a step in which nothing was recorded gets no row",
    "gap_range": "of the time between visits",
    "horizon": "rows in the longest episode",
    "early_end": 'a shorter stay ended in an "outcome", or was "censored"',
    "person": "joins the stays of one person, who is counted once and never split",
    "quasi_identifiers": "what an outsider could know, for the privacy report",
}


def to_toml(task: Task, proposals: Sequence[Proposal], actions: Sequence[str]) -> str:
    fields = msgspec.to_builtins(task)
    del fields["variables"]
    tables = fields.pop("tables", [])
    if within := fields.pop("id_within", None):
        fields["id"] = [*within, fields["id"]]
    lines = [_HEAD + _line("actions", actions), ""]
    lines += [_line(field, value, _COMMENTS.get(field, "")) for field, value in fields.items()]
    lines += [_TABLES] * bool(tables)
    for table in tables:
        lines += ["[[tables]]", *(_line(field, value) for field, value in table.items()), ""]
    lines.append(_VARIABLES.removeprefix("\n" * bool(tables)))
    for proposal in proposals:
        own = msgspec.to_builtins(proposal.variable)
        explained = next((field for field in ("other", "blanks", "unit", "origin") if field in own), "name")
        explained = "role" if proposal.variable.role == "ignored" else explained
        lines.append("[[variables]]")
        lines += [_line(field, value, proposal.note * (field == explained)) for field, value in own.items()]
        if proposal.as_action and task.time:
            before, after = asdict(proposal.variable), asdict(proposal.as_action)
            changed = {field: value for field, value in after.items() if value != before[field] and field != "role"}
            lines.append(_line("as_action", changed))
        lines.append("")
    return "\n".join(lines)


def _line(field: str, value: Any, comment: str = "") -> str:
    key = field if re.fullmatch(r"[A-Za-z0-9_-]+", field) else _value(field)
    return f"{key} = {_value(value)}" + f"  # {comment}" * bool(comment)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_line(field, part) for field, part in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    # JSON spells text, numbers and truth as TOML does, except that it leaves the delete character bare.
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return text.removesuffix(".0") if isinstance(value, float) else text
