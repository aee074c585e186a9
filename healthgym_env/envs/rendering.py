"""A patient's chart so far, as text or as a picture."""

import math
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from healthgym_env.tasks import Task, Variable

TEXT_STEPS = 6
_LABEL, _PLOT, _STRIP, _HEADER, _MARGIN = 200, 400, 48, 48, 8  # pixels
_STRIPS_DOWN = 16
_INK, _GREY, _RULE, _OBSERVED, _TREATED = "#1a1a1a", "#666666", "#e4e4e4", "#1f62a8", "#c4561a"


class Chart:
    """The charts of a stay so far, with each treatment on its own row, and NaN for what was not recorded."""

    def __init__(self, task: Task, charts: np.ndarray, ended: bool) -> None:
        self.task, self.step = task, len(charts) - 1
        rows = charts.copy()
        rows[:-1, task.lagged], rows[-1, task.lagged] = charts[1:, task.lagged], np.nan
        self.series: dict[Variable, np.ndarray] = {}
        facts = []
        for variable in (*task.declared, *([task.gap] if task.gap else [])):
            if variable.name in task.flag_of.values():
                continue
            values = rows[:, task.index[variable.name]]
            if variable.name in task.flag_of and not variable.is_treatment:
                values = np.where(rows[:, task.index[task.flag_of[variable.name]]] == 1, values, np.nan)
            if variable.role == "static" or (variable.role == "outcome" and ended):
                facts.append(f"{variable.name}: {_spelled(variable, values[-1])}")
            elif variable.role != "outcome":
                self.series[variable] = values
        self.title = f"{task.name}, step {self.step} of {task.horizon - 1}" + (" (ended)" if ended else "")
        self.facts = ", ".join(facts)


def as_text(chart: Chart) -> str:
    """The latest steps across and the variables down; "." where nothing is recorded."""
    steps = range(max(0, chart.step + 1 - TEXT_STEPS), chart.step + 1)
    table = [["step", *map(str, steps)]]
    table += [[_label(v), *(_spelled(v, values[step]) for step in steps)] for v, values in chart.series.items()]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table]
    return "\n".join(_printable(line) for line in (chart.title, chart.facts, *lines) if line) + "\n"


def as_picture(chart: Chart) -> np.ndarray:
    """One strip for each variable, scaled to its own lowest and highest value so far. (height, width, 3) uint8"""
    across = math.ceil(len(chart.series) / _STRIPS_DOWN)
    down = math.ceil(len(chart.series) / across)
    width = _LABEL + _PLOT + _MARGIN
    image = Image.new("RGB", (across * width, _HEADER + down * _STRIP), "white")
    draw = ImageDraw.Draw(image)
    draw.text((_MARGIN, 6), _printable(chart.title), _INK, _font(14))
    draw.text((_MARGIN, 26), _printable(chart.facts), _GREY, _font(12))
    xs = _LABEL + _PLOT * np.arange(chart.step + 1) / max(chart.task.horizon - 1, chart.step)
    for place, (variable, values) in enumerate(chart.series.items()):
        left, top = place // down * width, _HEADER + place % down * _STRIP
        draw.line((left, top, left + width, top), _RULE)
        draw.text((left + _MARGIN, top + 6), _printable(_label(variable))[:28], _GREY, _font(12))
        known = ~np.isnan(values)
        if known.any():
            colour = _TREATED if variable.is_treatment else _OBSERVED
            draw.text((left + _MARGIN, top + 24), _printable(_spelled(variable, values[known][-1])), colour, _font(14))
            ys = top + _STRIP - _MARGIN - (_STRIP - 2 * _MARGIN) * _heights(variable, values[known])
            points = list(zip((left + xs[known]).tolist(), ys.tolist(), strict=True))
            draw.line(points, colour)
            for x, y in points:
                draw.ellipse((x - 2, y - 2, x + 2, y + 2), colour)
    return np.array(image)


def _heights(variable: Variable, values: np.ndarray) -> np.ndarray:
    """From 0 to 1."""
    if not variable.is_numeric:
        return variable.level_of(values) / max(len(variable.levels) - 1, 1)
    values = np.arcsinh(values) if variable.scale == "log" else values
    return (values - values.min()) / (np.ptp(values) or 1)


def _label(variable: Variable) -> str:
    return f"{variable.name} ({variable.unit})" if variable.unit else variable.name


def _spelled(variable: Variable, value: float) -> str:
    if np.isnan(value):
        return "."
    if variable.is_numeric:
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return variable.level_names[variable.level_of(np.array([value]))[0]]


def _printable(text: str) -> str:
    """Names come from users' files, and must not steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")), size)
