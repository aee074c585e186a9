"""Lengths of time, as a task spells them."""

import re

_DAY = 86_400.0
SECONDS = {
    "millisecond": 0.001,
    "second": 1.0,
    "minute": 60.0,
    "hour": 3_600.0,
    "day": _DAY,
    "week": 7 * _DAY,
    "month": 365.25 / 12 * _DAY,
    "year": 365.25 * _DAY,
}
SHORT = {"ms": "millisecond", "s": "second", "min": "minute", "h": "hour", "d": "day", "w": "week", "mo": "month"}
_SPELLINGS = SHORT | {"sec": "second", "hr": "hour", "wk": "week", "y": "year", "yr": "year"}
_SPELLINGS |= {name: name for name in SECONDS}


def unit_name(word: str) -> str | None:
    """The key of `SECONDS` for a word such as "h" or "Days"."""
    word = word.lower()
    return _SPELLINGS.get(word) or _SPELLINGS.get(word.removesuffix("s"))


def unit_seconds(word: str) -> float | None:
    return SECONDS.get(unit_name(word) or "")


def step_unit(step: str) -> str | None:
    return unit_name(step.lstrip("0123456789. "))


def step_seconds(step: str) -> float | None:
    """The length of a step such as "4h" or "30 min"; None for any other text."""
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?([A-Za-z]+)", step)
    return (float(match[1]) * (unit_seconds(match[2]) or 0) or None) if match else None
