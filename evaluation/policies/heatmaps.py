"""The paper's picture of a policy: how often it takes each action."""

from itertools import product

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from healthgym_env.tasks import Task, Variable

_TITLES = {
    "clinicians": "Clinicians, as logged",
    "real": "Agent from real data",
    "second real": "Agent from a second real sample",
    "synthetic": "Agent from synthetic data",
    "shuffled": "Agent from shuffled rewards",
}
_MAX_LABELS = 24  # along one axis; past this, neither labels nor numbers would be legible
_MAX_COLUMNS_NUMBERED = 8
_MAX_LABEL_LENGTH = 24


def draw_heatmaps(task: Task, heatmaps: dict[str, np.ndarray]) -> Figure:
    """One panel for each (actions,) array of shares. The last of several action variables runs across."""
    down, across = (task.actions[:-1], task.actions[-1:]) if len(task.actions) > 1 else (task.actions, ())
    rows, columns = ([" / ".join(names) for names in product(*(v.level_names for v in s))] for s in (down, across))
    figure = Figure(figsize=(14, 1.7 + 0.33 * min(len(rows), _MAX_LABELS)), dpi=100, layout="constrained")
    norm = PowerNorm(0.5, vmin=0, vmax=max(shares.max() for shares in heatmaps.values()))
    panels = figure.subplots(1, len(heatmaps), sharey=True, squeeze=False)[0]
    for axes, (name, shares) in zip(panels, heatmaps.items(), strict=True):
        grid = shares.reshape(len(rows), len(columns))
        axes.imshow(grid, cmap="Blues", norm=norm, aspect="auto")
        distance = np.abs(shares - heatmaps["real"]).sum() / 2
        note = "" if name in ("clinicians", "real") else f"distance from the first: {distance:.2f}"
        axes.set_title(f"{_TITLES[name]}\n{note}", fontsize=10)
        axes.set_xticks(*_ticks(columns), rotation=30, ha="right", fontsize=8, parse_math=False)
        axes.set_xlabel(_axis_title(across), parse_math=False)
        if len(rows) <= _MAX_LABELS and len(columns) <= _MAX_COLUMNS_NUMBERED:
            for row, column in np.argwhere(grid >= 0.0005):
                share = grid[row, column]
                colour = "white" if norm(share) > 0.6 else "black"
                axes.text(column, row, f"{100 * share:.1f}", ha="center", va="center", fontsize=8, color=colour)
    panels[0].set_yticks(*_ticks(rows), fontsize=8, parse_math=False)
    panels[0].set_ylabel(_axis_title(down), parse_math=False)
    figure.suptitle("Each action's share of the held-out rows, in %", fontsize=11)
    return figure


def _axis_title(variables: tuple[Variable, ...]) -> str:
    return " / ".join(f"{v.name} ({v.unit})" if v.unit else v.name for v in variables)


def _ticks(labels: list[str]) -> tuple[range, list[str]]:
    places = range(0, len(labels), -(-len(labels) // _MAX_LABELS))
    return places, [labels[place][:_MAX_LABEL_LENGTH] for place in places]
