"""A treatment effect that a task declares instead of learning."""

from msgspec import Struct


class Effect(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Straight lines from a dose to a shift in a variable, or in the log-odds of a binary outcome."""

    action: str
    target: str
    doses: tuple[float, ...]
    shifts: tuple[float, ...]
