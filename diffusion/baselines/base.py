"""What the baselines share when they sample: batches, subgroups, and the rules that every cohort obeys."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffusion.baselines.columns import Schema
from healthgym_env.cohort import Cohort
from healthgym_env.errors import HealthGymError
from healthgym_env.filling import fill_gaps
from healthgym_env.models import Model, ModelFile, Subgroup
from healthgym_env.simulation.starting import StaticFilter

RAREST = 200  # a subgroup must hold one in so many drawn stays
_BATCH_CELLS = 2**23


class Baseline(Model):
    batch = 2**13  # stays drawn at once, at most

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.schema = Schema.read(file)

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """(rows, schema.columns) values, and (count,) lengths."""

    def _batches(self, patients: int, seed: int, static: Subgroup | None) -> Iterator[Cohort]:
        subgroup = StaticFilter(self.task, static)
        rng, kept, drawn = np.random.default_rng(seed), 0, 0
        most = min(self.batch, max(_BATCH_CELLS // (self.schema.longest * len(self.task.columns)), 1))
        while kept < patients:
            if drawn > RAREST * (kept + 10):
                raise HealthGymError(
                    f"{self.file.name}: only {kept} of {drawn:,} drawn stays match {subgroup.static}. A "
                    f"{self.file.kind} model can only keep those that do; ask for a wider subgroup."
                )
            wanted = (patients - kept) * (drawn + 1) // (kept + 1)
            cohort = self._cohort(*self.draw(min(wanted, most), rng))
            drawn += len(cohort)
            matches = subgroup.matches(cohort.values[cohort.starts], nearly=True)
            cohort.values[:, list(subgroup.numbers)] = list(subgroup.numbers.values())
            if len(stays := np.flatnonzero(matches)[: patients - kept]):
                yield replace(cohort.take(stays), ids=kept + np.arange(len(stays)))
                kept += len(stays)

    def _cohort(self, drawn: np.ndarray, lengths: np.ndarray) -> Cohort:
        """Blank what the drawn flags call unmeasured, and derive the rest as a reader would."""
        task = self.task
        values = np.full((len(drawn), len(task.columns)), np.nan)
        values[:, [column.place for column in self.schema.columns]] = drawn
        for name, flag in task.flag_of.items():
            values[values[:, task.index[flag]] == 0, task.index[name]] = np.nan
        if task.gap:
            values[np.cumsum(lengths) - lengths, task.index[task.gap.name]] = 0
        return Cohort(task, fill_gaps(task, values, lengths), lengths, np.arange(len(lengths)), self.source)
