"""Every metric and check. Importing a module registers its own, in the order that the report shows them."""

# isort: off
from evaluation.metrics.registry import CHECKS, METRICS, Check, Metric, find_metric
from evaluation.metrics import (  # noqa: F401
    marginals,
    groups,
    links,
    dynamics,
    impossible,
    correlations,
    detection,
    joint,
    hierarchical,
    prediction,
    disclosure,
)

__all__ = ["CHECKS", "METRICS", "Check", "Metric", "find_metric"]
