"""The policy comparison, as one of the report's checks."""

from __future__ import annotations

import base64
import io
import warnings

from evaluation.errors import NotApplicable, Unavailable
from evaluation.floors import chance_of_excess
from evaluation.policies import compare_policies
from evaluation.policies.agents import AgentLike
from evaluation.policies.result import PolicyComparison
from evaluation.study import Comparison
from evaluation.verdicts import Finding, Outcome
from healthgym_env.errors import HealthGymError, Notice

POLICIES = "Policy comparison", "Whether an agent trained on synthetic stays acts as one trained on real stays does."
ALPHA = 0.005


def judge_policies(comparison: Comparison, agent: AgentLike | None) -> tuple[PolicyComparison | None, Outcome]:
    pair = comparison.everyone
    if agent is None or not (pair.task.time and pair.task.actions and pair.task.reward):
        reason = "it was not asked for" if agent is None else "the task has no actions with a reward"
        return None, Outcome.not_run(*POLICIES, NotApplicable(reason))
    real, synthetic = (side.encoded.cohort for side in pair.sides)
    holdout = comparison.capped.holdout.encoded.cohort if comparison.capped.holdout else None
    try:
        with warnings.catch_warnings(action="ignore", category=Notice):
            result = compare_policies(real, synthetic, agent=agent, holdout=holdout, seed=comparison.study.seed)
    except HealthGymError as reason:
        return None, Outcome.not_run(*POLICIES, Unavailable(str(reason)))
    return result, outcome_of(result)


def outcome_of(result: PolicyComparison) -> Outcome:
    """Alone, the comparison says "differ" of two real cohorts more often than a report's false alarms allow."""
    if result.passed is not False:
        return Outcome(*POLICIES, result.passed, result.summary)
    p = chance_of_excess(list(result.disagreement["synthetic"] - result.disagreement["real"]))
    if p > ALPHA:
        return Outcome(
            *POLICIES, None, f"{result.summary} But chance can part two real cohorts as far, so this decides nothing."
        )
    return Outcome.of(*POLICIES, [Finding("policies", result.summary, p=p)], fault="It teaches another policy")


def heatmaps_png(policies: PolicyComparison) -> str:
    """In base64."""
    image = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a label in a script that the font lacks
        policies.figure().savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()
