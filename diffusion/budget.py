"""How long a generator may train."""

import time
from collections.abc import Iterator

from tqdm.auto import tqdm

from healthgym_env.errors import HealthGymError


class Budget:
    """Wall-clock minutes from now, or a count of updates. With neither, the generator's own default count."""

    def __init__(self, minutes: float | None = None, updates: int | None = None, progress: bool = True) -> None:
        if minutes is not None and updates is not None:
            raise HealthGymError("Give minutes or updates, not both.")
        if (minutes is not None and not minutes > 0) or (updates is not None and updates < 0):
            raise HealthGymError("The training budget must be positive.")
        self.minutes, self.updates, self.progress = minutes, updates, progress
        self.reached = 0
        self._started = time.monotonic()

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.minutes is None else 60 * self.minutes - (time.monotonic() - self._started)

    def steps(self, default_updates: int) -> Iterator[float]:
        """Yield the share of the budget that is spent, in [0, 1), once for each update."""
        updates = default_updates if self.updates is None else self.updates
        seconds = self.seconds_left
        with self.bar() as bar:
            while True:
                if self.minutes is None:
                    spent = self.reached / updates if updates else 1.0
                else:
                    spent = 1 - self.seconds_left / seconds if seconds > 0 else 1.0
                bar.update(min(spent, 1) - bar.n)
                if spent >= 1:
                    return
                yield spent
                self.reached += 1

    def bar(self) -> tqdm:
        """A progress bar from 0 to 1."""
        layout = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        return tqdm(total=1.0, bar_format=layout, disable=not self.progress, mininterval=1)
