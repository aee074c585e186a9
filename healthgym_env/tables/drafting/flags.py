"""Columns that say when another one was measured."""

import numpy as np
from msgspec.structs import replace

from healthgym_env.tables.drafting.naming import suggests
from healthgym_env.tables.drafting.proposing import Proposal
from healthgym_env.tables.reading.steps import Steps
from healthgym_env.tasks import Variable

_MIN_CHANGES = 50  # before a column counts as changing only under a flag


def _is_zero_or_one(variable: Variable) -> bool:
    return variable.type == "binary" and not (variable.codes or variable.labels)


def with_flags(proposals: dict[str, Proposal], steps: Steps) -> dict[str, Proposal]:
    """Tie each column without blanks to a column such as `lactate_m`, if it changes only where that is 1."""
    whole = {
        name: proposal.values
        for name, proposal in proposals.items()
        if proposal.variable.role == "observed" and proposal.values is not None and not np.isnan(proposal.values).any()
    }
    flags = [name for name in whole if suggests(name, "flag") and _is_zero_or_one(proposals[name].variable)]
    flags = sorted((name for name in flags if not whole[name].all()), key=lambda name: whole[name].sum())
    tied = dict(proposals)
    for name in whole.keys() - set(flags) if flags else ():
        changes = np.diff(whole[name], prepend=0) != 0
        changes[steps.starts] = False
        flag = next((flag for flag in flags if whole[flag][changes].all()), None)
        if flag and changes.sum() >= _MIN_CHANGES:
            old = proposals[name]
            as_action = old.as_action and replace(old.as_action, flag=flag, blank="previous")
            tied[name] = Proposal(replace(old.variable, flag=flag), old.note, as_action, old.values)
    return tied
