"""How long a generator may train."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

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
        self._deadline = time.monotonic() + 60 * (float("inf") if minutes is None else minutes)
        self._spent_before = 0.0

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def reserve(self, share: float) -> float:
        """Keep back a share of the time that is left, for work that follows the updates. Gives its seconds."""
        seconds = 0.0 if self.minutes is None else share * max(self.seconds_left, 0)
        self.extend(-seconds)
        return seconds

    def timer(self, share: float) -> Callable[[], bool]:
        """For a loop with that share of the time that is left: is there time for another turn like the last?"""
        asked = time.monotonic()
        deadline = asked + share * self.seconds_left

        def has_time() -> bool:
            nonlocal asked
            before, asked = asked, time.monotonic()
            return 2 * asked - before < deadline

        return has_time

    def extend(self, seconds: float) -> None:
        self._deadline += seconds

    def resume(self, reached: int, spent: float) -> None:
        """Go on from an earlier run that had spent a share of this budget."""
        self.reached, self._spent_before = reached, spent
        self.reserve(spent)

    def part(self, share: float) -> Budget:
        """A budget for an earlier stage: a share of the time that is left, or of the count of updates."""
        minutes = None if self.minutes is None else max(share * self.seconds_left / 60, 1e-6)
        return Budget(minutes, None if self.updates is None else round(share * self.updates), self.progress)

    def steps(
        self, default_updates: int, agree: Callable[[float], float] = float, enough: float = float("inf")
    ) -> Iterator[float]:
        """Yield the share of the budget that is spent, in [0, 1), once for each update.

        `agree` turns each process's reading of the clock into one that all of them share. A time budget also ends
        after `enough` updates. Where that is 0, no budget makes any.
        """
        updates = default_updates if self.updates is None else self.updates
        seconds = self.seconds_left / (1 - self._spent_before)
        with self.bar() as bar:
            while True:
                if not enough:
                    spent = 1.0
                elif self.minutes is None:
                    spent = self.reached / updates if updates else 1.0
                else:
                    by_clock = agree(1 - self.seconds_left / seconds if seconds > 0 else 1.0)
                    spent = max(by_clock, self.reached / enough)
                bar.update(min(spent, 1) - bar.n)
                if spent >= 1:
                    return
                yield spent
                self.reached += 1

    def bar(self) -> tqdm:
        """A progress bar from 0 to 1."""
        layout = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        return tqdm(total=1.0, bar_format=layout, disable=not self.progress, mininterval=1)
