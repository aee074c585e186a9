"""Is a synthetic cohort faithful, useful and safe to release?"""

from importlib import import_module
from typing import Any

# Imported on first use, so that comparing policies does not pay for the report, nor the other way round.
_HOMES = {
    "evaluate": "report",
    "Report": "report",
    "check_privacy": "privacy",
    "Verdict": "verdicts",
    "measure": "study",
    "measure_all": "study",
    "METRICS": "metrics",
    "find_metric": "metrics",
    "page_test": "metrics.page",
    "Unavailable": "errors",
    "compare_policies": "policies",
    "train_agent": "policies",
    "TabularConfig": "policies",
    "estimate_value": "ope",
    "estimate_values": "ope",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
