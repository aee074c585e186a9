"""Off-policy evaluation: what a policy would have earned, from stays in which others chose the treatment."""

from evaluation.ope.estimators import ValueEstimates, estimate_value, estimate_values
from evaluation.ope.intervals import ValueEstimate

__all__ = ["ValueEstimate", "ValueEstimates", "estimate_value", "estimate_values"]
