"""One report on the fidelity, utility and privacy of synthetic cohorts."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from evaluation.floors import figures
from evaluation.metrics import METRICS, Metric, find_metric
from evaluation.metrics.detection import DETECTORS
from evaluation.metrics.prediction import target_of
from evaluation.policies.agents import AgentLike, check_agent
from evaluation.policies.result import PolicyComparison
from evaluation.privacy import check_holdout, judge_privacy
from evaluation.privacy.checks import FIGURES
from evaluation.report.charts import Chart, charts
from evaluation.report.page import render
from evaluation.report.policy import heatmaps_png, judge_policies
from evaluation.study import Cohorts, Comparison, Study, one_thread
from evaluation.verdicts import Verdict, judge
from healthgym_env.cohort import Cohort
from healthgym_env.files import PathLike, atomic_path

FILES = ("report.html", "metrics.json")
AREAS = ("fidelity", "utility", "privacy")


@dataclass(frozen=True, repr=False)
class Assessment:
    """Of one synthetic cohort."""

    cohort: dict[str, Any]  # its source and size
    fidelity: Verdict
    utility: Verdict
    privacy: Verdict
    compared: dict[str, int]  # people a side in the checks, and stays a side in the half-samples
    clues: dict[str, dict[str, float]]  # for each detector that succeeded, the AUC that each telling feature is worth
    policies: PolicyComparison | None
    charts: list[Chart]

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {area: getattr(self, area) for area in AREAS}

    def __repr__(self) -> str:
        lines = [f"  {area}: {verdict.grade}. {verdict.summary}" for area, verdict in self.verdicts.items()]
        return "\n".join([f"{self.cohort['stays']:,} stays, {self.cohort['source']}", *lines])

    def to_dict(self) -> dict[str, Any]:
        policies = self.policies and self.policies.to_dict() | {"table": self.policies.table()}
        return (
            self.cohort | {name: part for name, part in vars(self).items() if name != "cohort"} | {"policies": policies}
        )


@dataclass(frozen=True, repr=False)
class Report:
    """It holds aggregates only, and no cohort."""

    setting: dict[str, Any]
    synthetic: list[Assessment]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.synthetic))

    def to_dict(self) -> dict[str, Any]:
        """What metrics.json holds, and what the page is drawn from."""
        found = [{n: f.value for v in each.verdicts.values() for n, f in v.figures.items()} for each in self.synthetic]
        average = {name: np.array([values[name] for values in found], dtype=float).mean() for name in found[0]}
        whole = {**self.setting, "synthetic": [each.to_dict() for each in self.synthetic], "average": average}
        return _rounded(msgspec.to_builtins(whole, enc_hook=lambda scalar: scalar.item()))

    def to_html(self) -> str:
        heatmaps = [each.policies and heatmaps_png(each.policies) for each in self.synthetic]
        return render("report.html", self.to_dict(), heatmaps=heatmaps)

    def _repr_html_(self) -> str:
        return render("notebook.html", self.to_dict(), page=self.to_html())

    def save(self, folder: PathLike) -> Path:
        """Write report.html and metrics.json, and return the path of the first."""
        page, metrics = (Path(folder, name) for name in FILES)
        with atomic_path(page) as new_page, atomic_path(metrics) as new_metrics:  # never a new one beside an old one
            new_page.write_text(self.to_html(), encoding="utf-8")
            new_metrics.write_text(json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n", encoding="utf-8")
        return page


def evaluate(
    real: Cohort,
    synthetic: Cohorts,
    holdout: Cohort | None = None,
    *,
    target: str | None = None,
    agent: AgentLike | None = "tabular",
    metrics: Iterable[str] | None = None,
    seed: int = 0,
) -> Report:
    """Compare one synthetic cohort, or a list of them, with the real one that the generator trained on.

    Privacy cannot pass without a `holdout` of real people whom the generator never saw. `target` is the variable that
    the logistic regressions predict, by default the task's first outcome. `agent` is for `compare_policies`; None
    leaves that out. `metrics` names the figures to show, by default all; the verdicts do not depend on it.
    """
    if agent is not None:
        check_agent(agent, None, seed)
    named = METRICS.values() if metrics is None else [find_metric(name) for name in metrics]
    chosen = [metric for metric in METRICS.values() if metric in named or metric.limit is not None]
    study = Study(real, synthetic, holdout, target, seed)
    check_holdout(study)
    with one_thread():
        return Report(_setting(study, chosen), [_assess(each, chosen, agent) for each in study.comparisons()])


def _described(cohort: Cohort) -> dict[str, Any]:
    people = int(cohort.people.max()) + 1
    return {"source": cohort.source, "people": people, "stays": len(cohort), "rows": len(cohort.values)}


def _setting(study: Study, metrics: list[Metric]) -> dict[str, Any]:
    real = study.real
    can_predict = study.target or not all(real.column(variable.name).degenerate for variable in real.task.declared)
    return {
        "task": real.task.name,
        "seed": study.seed,
        "real": _described(real.cohort),
        "holdout": study.holdout and _described(study.holdout.cohort),
        "target": target_of(real, study.target).name if can_predict else None,
        "variables": {
            column.name: {"type": column.variable.type, "note": column.degenerate} for column in real.columns
        },
        "metrics": {m.name: {"title": m.title, "about": m.about, "better": m.better} for m in metrics}
        | {name: {"title": title, "about": about, "better": "lower"} for name, (_, title, about) in FIGURES.items()},
    }


def _assess(comparison: Comparison, metrics: list[Metric], agent: AgentLike | None) -> Assessment:
    policies, outcome = judge_policies(comparison, agent)  # first, so that its memory is free again for the rest
    pair, found = comparison.matched, figures(comparison, metrics)
    fidelity, utility = judge(pair, found, {"utility": {"policies": outcome}}).values()
    privacy = judge_privacy(comparison.everyone)
    others = {metric.name: found[metric.name] for metric in metrics if metric.area == "privacy"}
    return Assessment(
        _described(comparison.everyone.other.encoded.cohort),
        fidelity,
        utility,
        replace(privacy, figures=privacy.figures | others),
        {"people": pair.real.size, "half": comparison.half},
        {name: of(pair).clues(pair.rng("clues")) for name, of in DETECTORS.items() if fidelity.checks[name].findings},
        policies,
        charts(comparison.capped),
    )


def _rounded(value: Any) -> Any:
    """Four significant digits, and null for what is no number."""
    if isinstance(value, dict):
        return {key: _rounded(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(part) for part in value]
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value
