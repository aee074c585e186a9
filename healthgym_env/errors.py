"""What we raise and warn with when the cause lies in the user's input."""

import warnings


class HealthGymError(ValueError):
    """Bad input. The message names the file, column and patient where there are any."""


class Notice(UserWarning):
    """Something that we decided for the user, and that they should know."""


def notify(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=3)
