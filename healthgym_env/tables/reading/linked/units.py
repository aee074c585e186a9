"""Units that differ only in spelling or by a fixed factor. Nothing here depends on the substance."""

import math
import re

from healthgym_env.tables.reading.spelling import fold
from healthgym_env.tasks.durations import unit_seconds

SAME = (1.0, 0.0)
_PREFIXES = {"": 1, "k": 1e3, "d": 0.1, "c": 0.01, "m": 1e-3, "n": 1e-9, "p": 1e-12}
_PREFIXES |= dict.fromkeys(("mc", "u", "\u03bc", "micro"), 1e-6)
_BASES = {"g": "g", "gm": "g", "gram": "g", "l": "l", "mol": "mol", "eq": "eq", "u": "u", "iu": "u", "unit": "u"}
_SIZES = {prefix + word: (base, size) for word, base in _BASES.items() for prefix, size in _PREFIXES.items()}
_SIZES |= {"cc": ("l", 1e-3), "mm3": ("l", 1e-6), "lb": ("g", 453.59237)}
_SIZES |= {"m": ("m", 1), "cm": ("m", 0.01), "mm": ("m", 1e-3), "in": ("m", 0.0254), "inch": ("m", 0.0254)}
_TEMPERATURES = {("f", "c"): (5 / 9, -160 / 9), ("c", "f"): (1.8, 32.0), ("c", "c"): SAME, ("f", "f"): SAME}


def _factor(unit: str, target: str) -> float | None:
    """What turns a number in `unit` into one in `target`: 0.1 for mg/L to mg/dL. None if that cannot be told."""
    ours, theirs = ([_size(word) for word in fold(text).split("/")] for text in (unit, target))
    if [base for base, _ in ours] != [base for base, _ in theirs]:
        return None
    ratios = [own / other for (_, own), (_, other) in zip(ours, theirs, strict=True)]
    return float(f"{ratios[0] / math.prod(ratios[1:]):.12g}")


def conversion(unit: str, target: str) -> tuple[float, float] | None:
    """What to multiply by, and what to add after that."""
    if shifted := _TEMPERATURES.get((_scale(unit), _scale(target))):
        return shifted
    return (found, 0.0) if (found := _factor(unit, target)) else None


def _scale(unit: str) -> str:
    found = re.fullmatch(r"\[?(?:[°o?]|deg(?:rees?)?\.?)?(c|cel|celsius|f|fahrenheit)\]?", fold(unit))
    return found[1][0] if found else ""


def _size(word: str) -> tuple[str, float]:
    if seconds := unit_seconds(word):
        return "time", seconds
    return _SIZES.get(word) or _SIZES.get(word.removesuffix("s")) or (word, 1)
