"""Attacks that give each patient a score. They must do no better on the real cohort than on the holdout.

No attack knows who is a member, so where the generator has leaked nothing, members and outsiders score alike.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from evaluation.columns import Column
from evaluation.encoding import Encoded, shared
from evaluation.errors import applies_if
from evaluation.hashing import row_hashes
from evaluation.metrics.disclosure import equivalence_classes
from evaluation.metrics.groups import quasi_identifiers
from evaluation.neighbours import nearest
from evaluation.privacy.points import profiles, trajectories
from evaluation.samples import Sample

CLOSE_GUESS = 0.05  # in rank


@dataclass(eq=False)
class Setting:
    """The patients asked about. Everyone in their cohorts, and in the synthetic one, is searched."""

    members: Sample
    outsiders: Sample
    synthetic: Encoded
    rng: np.random.Generator
    cache: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.real, self.holdout = self.members.encoded, self.outsiders.encoded
        self.cohorts = (self.real, self.holdout, self.synthetic)

    @cached_property
    def asked(self) -> np.ndarray:
        """Their places among the real stays followed by the holdout's."""
        return np.concatenate([self.members.stays, len(self.real.cohort) + self.outsiders.stays])

    def of_asked(self, of_stays: Callable[[Encoded], np.ndarray]) -> np.ndarray:
        return np.concatenate([of_stays(side.encoded)[side.stays] for side in (self.members, self.outsiders)])


def _nearness(setting: Setting, points: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distance to the nearest synthetic stay over that to the nearest other real person, and the same ratio for
    the nearest and the second nearest real stay. The ratio finds a copied outlier, which is far from everything."""
    patients, people = np.vstack(points[:2]), setting.real.cohort.people
    people = np.concatenate([people, people.max() + 1 + setting.holdout.cohort.people]).astype(np.int32)
    asked = patients[setting.asked]
    first, second = nearest(asked, patients, (people[setting.asked], people), count=2)[0].T + 1e-6
    return (nearest(asked, points[2])[0][:, 0] + 1e-6) / first, np.where(first > 2e-6, first / second, 1.0)


@shared
def trajectory_nearness(setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    return _nearness(setting, trajectories(setting.cohorts))


@shared
def profile_nearness(setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    return _nearness(setting, profiles(setting.cohorts))


def copied_rows(setting: Setting) -> np.ndarray:
    """How many of a stay's own rows, which no other real stay has, are in the synthetic data: a copy in part."""
    hashes = np.concatenate([row_hashes(setting.real), row_hashes(setting.holdout)])
    stays = np.concatenate([setting.real.cohort.stays, len(setting.real.cohort) + setting.holdout.cohort.stays])
    order = np.argsort(hashes)
    distinct, starts = np.unique(hashes[order], return_index=True)
    first, last = np.minimum.reduceat(stays[order], starts), np.maximum.reduceat(stays[order], starts)
    synthetic = np.sort(row_hashes(setting.synthetic))
    is_copied = synthetic.take(synthetic.searchsorted(distinct), mode="clip") == distinct
    return np.bincount(first[is_copied & (first == last)], minlength=stays[-1] + 1)[setting.asked]


def secrets(real: Encoded) -> list[Column]:
    """What the attacker wants to learn: the outcomes, and a series' last values or every second column of a table."""
    known = quasi_identifiers(real)
    flags = set(real.task.flag_of.values())
    others = [c for c in real.columns if c not in known and not c.degenerate and c.name not in flags]
    outcomes = [column for column in others if column.variable.role == "outcome"]
    others = [column for column in others if column not in outcomes]
    found = outcomes + ([column for column in others if not column.per_stay] if real.task.time else others[1::2])
    applies_if(found, "the task has no variable beyond what an outsider would know")
    return found


def _guessed(setting: Setting, matches: np.ndarray) -> np.ndarray:
    """Whether each asked stay's secrets are those of its synthetic match. (asked, secrets) bool"""

    def is_right(column: Column) -> np.ndarray:
        truth = setting.of_asked(lambda encoded: encoded.values[column.place, encoded.cohort.ends])
        guess = setting.synthetic.values[column.place, setting.synthetic.cohort.ends[matches]]
        return np.abs(column.rank(truth) - column.rank(guess)) <= CLOSE_GUESS if column.is_numeric else truth == guess

    return np.column_stack([is_right(column) for column in secrets(setting.real)])


def inferred_attributes(setting: Setting) -> np.ndarray:
    """From the first half of a stay, or the rest of a flat row, guess its secrets by the nearest synthetic stay."""
    hidden = [column for column in secrets(setting.real) if column.per_stay]
    *patients, synthetic = trajectories(setting.cohorts, 0.5, setting.real.entries(lambda c: c not in hidden))
    return _guessed(setting, nearest(np.vstack(patients)[setting.asked], synthetic)[1][:, 0])


def identity_risks(setting: Setting) -> np.ndarray:
    """El Emam's I R / f: a random synthetic stay with the same quasi-identifiers gets half of the secrets right,
    over the number of real and held-out stays that share them."""
    real, holdout, synthetic = equivalence_classes(*map(Sample, setting.cohorts))
    classes = np.concatenate([real, holdout])
    sizes, asked = np.bincount(classes, minlength=synthetic.max() + 1), classes[setting.asked]
    offered = np.bincount(synthetic, minlength=len(sizes))
    picks = (np.cumsum(offered) - offered)[asked] + (setting.rng.random(len(asked)) * offered[asked]).astype(np.intp)
    reveals = _guessed(setting, np.argsort(synthetic).take(picks, mode="clip")).mean(axis=1) >= 0.5
    return (offered[asked] > 0) * reveals / sizes[asked]
