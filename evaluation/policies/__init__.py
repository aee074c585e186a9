"""Agents trained on cohorts, and whether synthetic patients teach the policy that real ones do."""

from evaluation.policies.agents import AGENTS, train_agent
from evaluation.policies.comparison import compare_policies
from evaluation.policies.result import PolicyComparison
from evaluation.policies.tabular import TabularAgent, TabularConfig

__all__ = ["AGENTS", "PolicyComparison", "TabularAgent", "TabularConfig", "compare_policies", "train_agent"]
