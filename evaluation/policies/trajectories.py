"""A picture of the same patients under different policies."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from healthgym_env.cohort import Cohort


def draw_trajectories(logs: Mapping[str, Cohort], variables: Sequence[str], stays: Sequence[int]) -> Figure:
    """A row for each variable and one for the action; a column for each stay, and one for all stays together.

    `logs` are cohorts of one task by the name of their policy, as `collect` gives them for one seed.
    """
    task = next(iter(logs.values())).task
    figure = Figure(figsize=(3.1 * len(stays) + 3.6, 2.1 * len(variables) + 2.6), dpi=100, layout="constrained")
    grid = figure.subplots(len(variables) + 1, len(stays) + 1, sharex=True, sharey="row", squeeze=False)
    grid[-1, -1].remove()  # this one panel has a scale of its own
    grid[-1, -1] = figure.add_subplot(grid[-1, -1].get_subplotspec(), sharex=grid[0, 0])
    for place, (policy, log) in enumerate(logs.items()):
        colour = f"C{place}"
        for column, stay in enumerate(stays):
            rows = log.rows_of(np.array([stay]))
            for axes, name in zip(grid[:-1, column], variables, strict=True):
                read = rows[log.measured(name)[rows]]
                axes.plot(log.steps[read], log.column(name)[read], ".-", color=colour)
            grid[-1, column].step(log.steps[rows], log.actions[rows], where="post", color=colour, alpha=0.8)
            grid[0, column].set_title(f"Patient {stay}", fontsize=10)
        for axes, name in zip(grid[:-1, -1], variables, strict=True):
            _draw_quartiles(axes, log, name, colour)
        changed = np.append(False, np.diff(log.actions) != 0) & (log.steps > 0)
        grid[-1, -1].plot(100 * np.bincount(log.steps, changed) / np.bincount(log.steps), color=colour, label=policy)

    for row, variable in zip(grid, map(task.variable, variables), strict=False):
        low, high = np.transpose([axes.dataLim.intervaly for axes in row])
        if variable.scale == "log" and 0 < 30 * low.min() < high.max():
            row[0].set_yscale("log")
        row[0].set_ylabel(f"{variable.name} ({variable.unit})" if variable.unit else variable.name, parse_math=False)
    grid[-1, 0].set_ylim(-1, task.action_count)
    grid[-1, 0].yaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in grid[-1]:
        axes.set_xlabel(task.time_unit if task.step_size == 1 and task.gap is None else "step", parse_math=False)
    grid[0, -1].set_title("All patients: median and quartiles", fontsize=10)
    grid[-1, 0].set_ylabel("action id")
    grid[-1, -1].set_ylabel("changing treatment (%)")
    figure.legend(loc="outside lower center", ncols=len(logs), frameon=False)
    return figure


def _draw_quartiles(axes: Axes, log: Cohort, variable: str, colour: str) -> None:
    steps, values = np.arange(log.lengths.max()), log.column(variable)
    low, median, high = np.transpose(
        [np.percentile(values[log.starts[log.lengths > s] + s], (25, 50, 75)) for s in steps]
    )
    axes.plot(steps, median, color=colour)
    axes.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
