"""The report as one HTML page. It has no script, loads nothing, and escapes all text."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

Data = dict[str, Any]


def render(template: str, data: Data, **more: Any) -> str:
    return _environment().get_template(template).render(**data, sections=_sections(data["synthetic"]), **more)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evaluation.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "points": _points, "colour": _colour, "thousands": "{:,}".format}
    return environment


def _sections(entries: Sequence[Data]) -> dict[str, list[Data]]:
    """The charts by section, each with the real series and then one for each synthetic cohort."""
    merged: dict[tuple[str, str], Data] = {}
    for place, entry in enumerate(entries):
        for chart in entry["charts"]:
            series: list[list] = [chart["real"], *[[] for _ in entries]]
            target = merged.setdefault((chart["section"], chart["title"]), {**chart, "series": series})
            by_label = dict(zip(chart["labels"], chart["synthetic"], strict=False))
            same = chart["labels"] == target["labels"]
            target["series"][1 + place] = chart["synthetic"] if same else list(map(by_label.get, target["labels"]))
    sections: dict[str, list[Data]] = {}
    for chart in merged.values():
        sections.setdefault(chart["section"], []).append(chart)
    return sections


def _number(value: float | None) -> str:
    if value is None:
        return "n/a"
    decimals = 0 if value == 0 or abs(value) >= 1000 else 3 if abs(value) >= 0.01 else 5
    return f"{value:z,.{decimals}f}"


def _points(values: list[float | None], top: float, width: float, height: float) -> str:
    """An SVG polyline's points, for values that run evenly across a box."""
    places = np.linspace(0, width, len(values))
    return " ".join(
        f"{x:.1f},{height * (1 - y / top):.1f}" for x, y in zip(places, values, strict=True) if y is not None
    )


@cache
def _colour(value: float | None) -> str:
    """Blue at -1, white at 0, red at 1, and grey for none."""
    return "#d5d8dc" if value is None else to_hex(colormaps["RdBu_r"](0.5 + value / 2))
