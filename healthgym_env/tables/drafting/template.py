"""A drafted task as TOML, with comments for the person who will edit it."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from healthgym_env.tables.drafting.proposing import Proposal
from healthgym_env.tasks import Task

_HEAD = """\
# Drafted by `healthgym init`, and ready for `healthgym train` as it stands.
# This task travels inside the model, so read it as something that you will publish.

# To get an environment, list the columns that an agent sets, such as ["dose"]. Each then takes the fields of its
# `as_action` line: its dose bins, and whether a blank is the default (none given) or the previous row's value.
"""
_VARIABLES = """
# A variable is observed (it changes over time), unless its role is static, outcome, action, co-treatment or ignored.
# Rows in one step combine by their mean, or the last level; set `aggregate` to sum, min, max, first or last instead.
"""
_COMMENTS = {
    "time_unit": "of the time column's numbers, and of time in samples",
    "step": '"index", "visit", or a duration such as "4h"',
    "dated": "samples count time from each stay's start instead",
    "time_of_day": "but from the midnight before it, so that they keep the hour of the day",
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
    lines = [_HEAD + _line("actions", actions), ""]
    lines += [_line(field, value, _COMMENTS.get(field, "")) for field, value in fields.items()]
    lines.append(_VARIABLES)
    for proposal in proposals:
        own = msgspec.to_builtins(proposal.variable)
        explained = "role" if proposal.variable.role == "ignored" else "other"
        lines.append("[[variables]]")
        lines += [_line(field, value, proposal.note * (field == explained)) for field, value in own.items()]
        if proposal.as_action and task.time:
            before, after = asdict(proposal.variable), asdict(proposal.as_action)
            changed = {field: value for field, value in after.items() if value != before[field] and field != "role"}
            lines.append(_line("as_action", changed))
        lines.append("")
    return "\n".join(lines)


def _line(field: str, value: Any, comment: str = "") -> str:
    return f"{field} = {_value(value)}" + f"  # {comment}" * bool(comment)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_line(field, part) for field, part in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    # JSON spells text, numbers and truth as TOML does, except that it leaves the delete character bare.
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return text.removesuffix(".0") if isinstance(value, float) else text
