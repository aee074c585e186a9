"""Refuse a holdout that shares people with the real cohort: it would hide a leak by making both sides look alike."""

import numpy as np

from evaluation.encoding import Encoded
from evaluation.privacy.copies import find_copies
from evaluation.privacy.points import profiles
from healthgym_env.errors import HealthGymError

ADVICE = "Make the holdout with `healthgym split` or cohort.split(), and train on the other part alone."
IDS_TO_JUDGE = 10
STRANGERS_Z = 3.7  # exceeded by chance once in 10,000


def refuse_overlap(real: Encoded, holdout: Encoded) -> None:
    """People are shared if a stay is in both, under any id, or if an id is in both.

    The one exception is stay numbers that coincide because each file counts its own: there must be at least
    IDS_TO_JUDGE of them, and the stays that bear the same number must be no more alike than any others.
    """
    where = f"The holdout ({holdout.cohort.source}) shares people with the real cohort ({real.cohort.source})"
    copies = find_copies(real, holdout)
    if copies.beyond_chance:
        raise HealthGymError(
            f"{where}: {copies.copied.sum():,} stays are in both, such as {real.task.id or 'row'} "
            f"{real.cohort.ids[copies.copied][0]} of the real cohort. {ADVICE}"
        )
    persons = real.cohort.persons, holdout.cohort.persons
    by_person = persons[0] is not None and persons[1] is not None
    if real.task.id is None and not by_person:  # the ids are row numbers, and each file counts its own
        return
    keys = persons if by_person else (real.cohort.ids, holdout.cohort.ids)
    first, second = (np.asarray(side).astype(str) for side in keys)
    common, ours, theirs = np.intersect1d(first, second, return_indices=True)
    if len(common) and (by_person or len(common) < IDS_TO_JUDGE or _alike(real, holdout, ours, theirs)):
        column = real.task.person if by_person else real.task.id
        raise HealthGymError(
            f"{where}: {len(common):,} values of {column!r} are in both, such as {common[0]}. {ADVICE} "
            "If these are different people, give the holdout ids of its own."
        )


def _alike(real: Encoded, holdout: Encoded, ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether stays with the same id are nearer to each other than to the stays of other ids."""
    first, second = (points[stays] for points, stays in zip(profiles([real, holdout]), (ours, theirs), strict=True))
    rng = np.random.default_rng(0)
    strangers = [np.linalg.norm(first - rng.permutation(second), axis=1).mean() for _ in range(100)]
    return bool(np.linalg.norm(first - second, axis=1).mean() < np.mean(strangers) - STRANGERS_Z * np.std(strangers))
