"""One permutation test over every feature at once, so that a whole report has one rate of false alarms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evaluation.encoding import Label, ratio
from evaluation.samples import Sample
from healthgym_env.disclosure import is_enough

PERMUTATIONS = 999
BATCH = 111


@dataclass(frozen=True)
class Contrast:
    """Features of the stays of two groups, whose means would be equal if nothing were wrong."""

    labels: list[Label]
    first: np.ndarray  # (stays, labels); NaN where a feature is undefined
    second: np.ndarray
    one_sided: bool = False  # only a larger mean in the second group is a fault

    def means(self) -> tuple[np.ndarray, np.ndarray]:
        """NaN where too few stays stand behind a mean for it to be shown."""

        def mean(values: np.ndarray) -> np.ndarray:
            counts = (~np.isnan(values)).sum(axis=0)
            return ratio(np.nansum(values, axis=0, dtype=float), counts * is_enough(counts))

        return mean(self.first), mean(self.second)


@dataclass(frozen=True)
class Gap:
    label: Label
    first: float
    second: float
    chance: float  # the largest gap that the test would have put down to chance
    p: float  # adjusted for every feature tested


def significant_gaps(
    contrasts: Mapping[str, Contrast], first: Sample, second: Sample, alpha: float, rng: np.random.Generator
) -> dict[str, list[Gap]]:
    """Westfall and Young's max-T test, with people, never rows or stays, swapped between the groups.

    If both groups come from one population, any gap at all is returned with probability at most `alpha`,
    however skewed or correlated the features are.
    """
    if not contrasts:
        return {}
    people = np.concatenate([first.people, first.size + second.people])
    by_person = sparse.csr_array((np.ones(len(people), dtype=np.float32), (people, np.arange(len(people)))))
    scores, units = zip(*(_standardised(contrast, by_person) for contrast in contrasts.values()), strict=True)
    one_sided = np.concatenate([np.full(len(c.labels), c.one_sided) for c in contrasts.values()])
    table = np.hstack(scores)

    def statistics(in_second: np.ndarray) -> np.ndarray:
        sums = in_second @ table
        return np.where(one_sided, sums, np.abs(sums))

    in_second = (np.arange(len(table)) >= first.size).astype(np.float32)
    batch = np.tile(in_second, (BATCH, 1))
    largest = np.concatenate(
        [statistics(rng.permuted(batch, axis=1)).max(axis=1) for _ in range(PERMUTATIONS // BATCH)]
    )
    # The allowance keeps rounding from breaking ties in favour of an alarm.
    p = (1 + (largest[:, None] >= statistics(in_second) - 1e-4).sum(axis=0)) / (1 + len(largest))
    critical = np.quantile(largest, 1 - alpha)

    gaps, start = {}, 0
    for (name, contrast), unit in zip(contrasts.items(), units, strict=True):
        own, (first_means, second_means) = p[start : start + len(unit)], contrast.means()
        gaps[name] = [
            Gap(contrast.labels[i], float(first_means[i]), float(second_means[i]), float(critical * unit[i]), own[i])
            for i in np.flatnonzero((own <= alpha) & ~np.isnan(first_means + second_means))
        ]
        start += len(unit)
    return gaps


def _standardised(contrast: Contrast, by_person: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each person's centred total, scaled to unit length, and the gap in means that a sum of 1 stands for."""
    values = np.vstack([contrast.first, contrast.second]).astype(np.float32, copy=False)
    defined = ~np.isnan(values)
    counts, in_first = defined.sum(axis=0), defined[: len(contrast.first)].sum(axis=0)
    centre = (np.nansum(values, axis=0, dtype=float) / np.maximum(counts, 1)).astype(np.float32)
    totals = by_person @ np.where(defined, values - centre, np.float32(0))
    lengths = np.linalg.norm(totals, axis=0)
    return totals / np.where(lengths > 1e-5, lengths, np.inf), ratio(lengths * counts, in_first * (counts - in_first))
