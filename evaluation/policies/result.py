"""What a comparison of policies found. It holds shares and means only, and nothing about any one patient."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from healthgym_env.files import PathLike, atomic_path, write_text
from healthgym_env.tasks import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LIMIT = 1.25
SOURCES = ("real", "second real", "synthetic", "shuffled")
_FIRST, _SECOND, _SYNTHETIC, _SHUFFLED = range(len(SOURCES))
# The pairs of agents behind each column. The control was trained on the second sample's stays, so it meets the first.
_PAIRS = {
    "synthetic": [(_FIRST, _SYNTHETIC), (_SECOND, _SYNTHETIC)],
    "real": [(_FIRST, _SECOND)],
    "shuffled": [(_FIRST, _SHUFFLED)],
}

BySeed = dict[str, np.ndarray]  # for "synthetic", "real" and "shuffled": (seeds,)


@dataclass(frozen=True, eq=False, repr=False)
class PolicyComparison:
    """Each difference is from an agent trained on real stays, so its "real" entry is the floor."""

    task: Task
    agent: str
    stays: int  # that each agent learned from
    disagreement: BySeed  # the share of held-out rows on which two agents choose different actions
    heatmap_distance: BySeed  # the total variation between their shares of each action
    value_gap: BySeed  # the absolute difference between their values
    value: BySeed
    clinician_value: float
    value_method: str
    heatmaps: dict[str, np.ndarray]  # for "clinicians" and the first repeat's `SOURCES`: each action's share

    @staticmethod
    def of(
        task: Task, agent: str, stays: int, logged: np.ndarray, actions: np.ndarray, values: np.ndarray, **rest: Any
    ) -> PolicyComparison:
        """From logged actions (rows,), the agents' actions (seeds, SOURCES, rows) and values (seeds, SOURCES)."""

        def shares_of(chosen: np.ndarray) -> np.ndarray:
            return np.bincount(chosen, minlength=task.action_count) / len(chosen)

        def by_pair(items: np.ndarray, difference: Any) -> BySeed:
            return {
                name: np.mean([difference(items[:, one], items[:, other]) for one, other in pairs], axis=0)
                for name, pairs in _PAIRS.items()
            }

        shares = np.apply_along_axis(shares_of, 2, actions)
        return PolicyComparison(
            task,
            agent,
            stays,
            disagreement=by_pair(actions, lambda one, other: (one != other).mean(axis=1)),
            heatmap_distance=by_pair(shares, lambda one, other: np.abs(one - other).sum(axis=1) / 2),
            value_gap=by_pair(values, lambda one, other: np.abs(one - other)),
            value={
                "synthetic": values[:, _SYNTHETIC],
                "real": values[:, [_FIRST, _SECOND]].mean(axis=1),
                "shuffled": values[:, _SHUFFLED],
            },
            heatmaps={"clinicians": shares_of(logged), **dict(zip(SOURCES, shares[0], strict=True))},
            **rest,
        )

    @property
    def seeds(self) -> int:
        return len(self.value["real"])

    @property
    def agreement(self) -> BySeed:
        return {name: 1 - share for name, share in self.disagreement.items()}

    @property
    def ratio(self) -> float:
        """How many times as often real and synthetic agents disagree as two real ones."""
        return self._ratio("synthetic")

    @property
    def control_ratio(self) -> float:
        """The same for shuffled rewards."""
        return self._ratio("shuffled")

    @property
    def passed(self) -> bool | None:
        """None where a pass would mean nothing, since the control passes too, or a failure is within the noise."""
        if self.ratio > LIMIT:
            return False if self._clearly_fails("synthetic") else None
        return True if self._clearly_fails("shuffled") else None

    @property
    def verdict(self) -> str:
        return {True: "agree", False: "differ", None: "uninformative"}[self.passed]

    @property
    def summary(self) -> str:
        synthetic, real, shuffled = (self.disagreement[name].mean() for name in _PAIRS)
        if self.ratio > LIMIT:
            conclusion = f"That is more than {LIMIT} times as often" + (
                ": the policies differ." if self.passed is False else ", but within the noise of so few seeds."
            )
        elif self.passed:
            conclusion = f"That is within {LIMIT} times, and shuffled rewards ({shuffled:.1%}) are not: they agree."
        else:
            conclusion = (
                f"That is within {LIMIT} times, but shuffled rewards ({shuffled:.1%}) are not clearly beyond it, so "
                "this comparison tells nothing about which treatments the synthetic data rewards."
            )
        return (
            f"Agents from real and synthetic data disagree on {synthetic:.1%} of held-out rows, and agents from two "
            f"real samples on {real:.1%}. {conclusion}"
        )

    def table(self) -> list[list[str]]:
        """A header, then each measure's mean and standard deviation over the seeds."""

        def row(title: str, measure: BySeed, form: str) -> list[str]:
            spreads = (_spread(measure[name]) for name in _PAIRS)
            return [title, *(f"{s['mean']:{form}}" + (f" (sd {s['sd']:{form}})" if s["sd"] else "") for s in spreads)]

        return [
            ["against an agent from real data", "synthetic", "second real sample", "shuffled rewards"],
            row("agreement, row by row", self.agreement, ".1%"),
            row("heatmap distance", self.heatmap_distance, ".3f"),
            row("gap in value", self.value_gap, ".3g"),
            row(f"value (clinicians: {self.clinician_value:.4g})", self.value, ".4g"),
        ]

    def __repr__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        title = (
            f"Agent {self.agent!r}, {self.seeds} seeds, {self.stays:,} stays for each. Value is {self.value_method}."
        )
        return "\n".join([title, *lines, self.summary])

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON. A ratio is None where the two real agents never disagree and the other does."""
        plain = ("agent", "seeds", "stays", "verdict", "passed", "summary", "value_method")
        measures = ("disagreement", "agreement", "heatmap_distance", "value_gap", "value")
        found: dict[str, Any] = {name: getattr(self, name) for name in plain} | {"limit": LIMIT}
        found |= {name: r if np.isfinite(r := getattr(self, name)) else None for name in ("ratio", "control_ratio")}
        found |= {name: {key: _spread(part) for key, part in getattr(self, name).items()} for name in measures}
        found["value"]["clinician"] = {"mean": self.clinician_value, "sd": None}
        return found | {"heatmaps": {name: shares.tolist() for name, shares in self.heatmaps.items()}}

    def figure(self) -> Figure:
        """The heatmaps side by side."""
        from evaluation.policies.heatmaps import draw_heatmaps

        return draw_heatmaps(self.task, self.heatmaps)

    def save(self, folder: PathLike) -> None:
        """Write heatmaps.png and policies.json."""
        with atomic_path(Path(folder, "heatmaps.png")) as partial:
            self.figure().savefig(partial)
        write_text(Path(folder, "policies.json"), json.dumps(self.to_dict(), indent=2) + "\n")

    def _ratio(self, name: str) -> float:
        share, floor = float(self.disagreement[name].mean()), float(self.disagreement["real"].mean())
        return share / floor if floor else (np.inf if share else 1.0)

    def _clearly_fails(self, name: str) -> bool:
        """Whether a disagreement is past the limit by a one-sided t-test at 5% over the seeds, if there are several."""
        excess = self.disagreement[name] - LIMIT * self.disagreement["real"]
        margin = stdtrit(self.seeds - 1, 0.95) * excess.std(ddof=1) / self.seeds**0.5 if self.seeds > 1 else 0
        return bool(excess.mean() > margin)


def _spread(by_seed: np.ndarray) -> dict[str, float | None]:
    return {"mean": float(by_seed.mean()), "sd": float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None}
