"""Why a figure or a check is missing from a report."""

from healthgym_env.errors import HealthGymError


class Unavailable(HealthGymError):
    """These cohorts cannot support the figure. The message is the reason, and is shown in the report."""


class NotApplicable(Unavailable):
    """The figure means nothing for this task, so no amount of data would help."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unavailable(reason)


def applies_if(condition: object, reason: str) -> None:
    if not condition:
        raise NotApplicable(reason)
