"""One interface for every policy, and the ways to run one: in an environment, or along logged stays."""

from healthgym_env.policies.adapters import as_policy, mix
from healthgym_env.policies.estimate import Estimate
from healthgym_env.policies.logged import policy_probs
from healthgym_env.policies.policy import Policy, Rule, View
from healthgym_env.policies.reference import reference_names, reference_policy
from healthgym_env.policies.rollouts import Rollout, collect, rollout

__all__ = [
    "Estimate",
    "Policy",
    "Rollout",
    "Rule",
    "View",
    "as_policy",
    "collect",
    "mix",
    "policy_probs",
    "reference_names",
    "reference_policy",
    "rollout",
]
