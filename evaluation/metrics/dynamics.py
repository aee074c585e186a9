"""What happens over a stay: persistence, course, length, measurements, switches of treatment and returns."""

import warnings

import numpy as np

from evaluation.columns import Column, tail_bounds
from evaluation.encoding import Encoded, Features, Label, Named, ratio, shared
from evaluation.errors import Unavailable, applies_if, require
from evaluation.metrics.links import is_state
from evaluation.metrics.registry import as_shares, check, differs_by, loses, metric, of_stays
from evaluation.permutation import Contrast
from evaluation.samples import Pair
from healthgym_env.disclosure import MIN_PEOPLE
from healthgym_env.errors import HealthGymError, Notice
from healthgym_env.offline import transitions

LAGS = (1, 2, 5)
AFTER_SWITCH = 3  # steps
PERCENTILES = (10, 25, 50, 75, 90)


def changing(encoded: Encoded) -> list[Column]:
    applies_if(encoded.task.time, "the table has one row a patient")
    return [column for column in encoded.columns if not column.per_stay and not column.degenerate]


@check("Autocorrelation", "Values follow each other wrongly, as if shuffled in time or frozen", differs_by(0.2))
@of_stays
def autocorrelation(encoded: Encoded) -> Features:
    """The correlation of a variable's rank with its rank 1, 2 and 5 steps later, within a stay."""
    cohort = encoded.cohort
    named: Named = {}
    for column in changing(encoded):
        ranks = encoded.ranks[column.place]
        centred = ranks - encoded.mean(ranks).astype(np.float32).repeat(cohort.lengths)
        spread = encoded.total(centred**2)
        for lag in LAGS:
            products = encoded.total(centred * np.roll(centred, lag) * (cohort.steps >= lag))
            label = Label((column.name,), f"{column.name}, autocorrelation at lag {lag}")
            named[label] = ratio(products, spread * (spread > 1e-9) * (cohort.lengths > lag))
    return Features.of(named)


@check("Course over time", "Stays take a different course", differs_by(0.15))
@of_stays
def course(encoded: Encoded) -> Features:
    """The mean rank, from 0 to 1, of each variable at the start, the middle and the end of a stay."""
    cohort = encoded.cohort
    points = {"start": cohort.starts, "middle": (cohort.starts + cohort.ends) // 2, "end": cohort.ends}
    return Features.of(
        {
            Label((column.name,), f"{column.name}, mean rank at a stay's {point}"): encoded.ranks[column.place, rows]
            for column in changing(encoded)
            for point, rows in points.items()
        }
    )


@check("Measurement patterns", "Variables are recorded too often or too seldom", differs_by(0.15), as_shares)
@of_stays
def measurements(encoded: Encoded) -> Features:
    """How often each variable is recorded: at all, on any row, and on the row after a reading."""
    flags = [encoded.column(flag) for flag in dict.fromkeys(encoded.task.flag_of.values()) if flag in encoded.places]
    applies_if(flags, "every cell is recorded")
    named: Named = {}
    for flag in flags:
        recorded = encoded.values[flag.place] == 1
        found = {"share of rows": encoded.mean(recorded)}
        if not flag.per_stay:
            found["share of stays with any"] = encoded.total(recorded) > 0
            found["share of rows after a reading"] = encoded.mean(
                recorded, np.roll(recorded, 1) & (encoded.cohort.steps > 0)
            )
        named |= {Label((flag.name,), f"{flag.name}, {what}"): feature for what, feature in found.items()}
    return Features.of(named)


@check("Treatment switches", "Treatments change too often or too seldom", differs_by(0.15), as_shares)
@of_stays
def switches(encoded: Encoded) -> Features:
    """How often each treatment changes from one row to the next, and in how many stays it ever does."""
    flags = set(encoded.task.flag_of.values())
    treatments = [c for c in encoded.columns if c.variable.is_treatment and not c.per_stay and c.name not in flags]
    applies_if(treatments, "the task has no treatments over time")
    named: Named = {}
    for column in treatments:
        switched = encoded.changes(encoded.values[column.place]) != 0
        found = {"steps": encoded.mean(switched, encoded.cohort.steps > 0), "stays": encoded.total(switched) > 0}
        named |= {Label((column.name,), f"{column.name}, share of {of} with a switch"): f for of, f in found.items()}
    return Features.of(named)


@check(
    "Reasons for a switch",
    "Actions change without their real reasons, as if shuffled",
    loses(0.75, of_at_least=0.05),
    area="utility",
)
@of_stays
def switch_reasons(encoded: Encoded) -> Features:
    """How far each measurement's rank lies from its usual one when the action changes, and how it moves afterwards."""
    applies_if(encoded.task.actions, "the task has no actions")
    cohort = encoded.cohort
    named: Named = {}
    switched = encoded.changes(cohort.actions) != 0
    later = np.minimum(np.arange(len(switched)) + AFTER_SWITCH, cohort.ends[cohort.stays])
    for column in filter(is_state, changing(encoded)):
        ranks = encoded.ranks[column.place]
        excess = ranks - (np.bincount(cohort.steps, ranks) / np.bincount(cohort.steps))[cohort.steps]
        found = {"rank above the usual at a switch": excess, "change in rank after a switch": excess[later] - excess}
        named |= {
            Label((column.name,), f"{column.name}, {what}"): encoded.mean(f, switched) for what, f in found.items()
        }
    return Features.of(named)


def lengths_of(pair: Pair) -> list[np.ndarray]:
    applies_if(pair.task.time, "the table has one row a patient")
    return [side.encoded.cohort.lengths[side.stays].astype(float) for side in pair.sides]


@shared
def _returns(encoded: Encoded) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore", category=Notice):  # a stay of one row simply has a return of 0
            return transitions(encoded.cohort).returns()
    except HealthGymError as error:
        raise Unavailable(f"the reward cannot be computed ({error})") from None


def returns_of(pair: Pair) -> list[np.ndarray]:
    applies_if(pair.task.reward, "the task names no reward")
    pair.needs_actions()
    # In single precision, like the values, so that the way in which a file was stored cannot break ties.
    return [_returns(side.encoded)[side.stays].astype(np.float32) for side in pair.sides]


def clipped(pair: Pair, values: list[np.ndarray]) -> list[np.ndarray]:
    """One number a stay, on each side, without the real tails."""
    require(pair.real.size >= 2 * MIN_PEOPLE, f"needs at least {2 * MIN_PEOPLE} real people")
    return [side.clip(*tail_bounds(values[0], pair.real.people)) for side in values]


def _up_to_percentiles(values: list[np.ndarray], what: str) -> Contrast:
    edges = np.percentile(np.concatenate(values), PERCENTILES, method="lower")
    real, other = ((side[:, None] <= edges).astype(np.float32) for side in values)
    return Contrast([Label((), f"Share of stays with {what} up to percentile {p}") for p in PERCENTILES], real, other)


@check("Length of stay", "Stays have the wrong lengths", differs_by(0.15), as_shares)
def stay_length(pair: Pair) -> Contrast:
    """The share of stays up to each of five percentiles of length."""
    return _up_to_percentiles(lengths_of(pair), "a length")


@check("Returns", "Stays earn different rewards", differs_by(0.15), as_shares, area="utility")
def returns(pair: Pair) -> Contrast:
    """The share of stays up to each of five percentiles of the sum of the task's rewards."""
    return _up_to_percentiles(returns_of(pair), "a return")


@metric("Mean return: gap", area="utility")
def mean_return(pair: Pair) -> float:
    """The gap between the mean real and the mean synthetic return, in the reward's own units, without the tails."""
    real, other = clipped(pair, returns_of(pair))
    return abs(real.mean(dtype=float) - other.mean(dtype=float))
