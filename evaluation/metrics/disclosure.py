"""Privacy figures that need no holdout, the diffusion paper's two among them. They decide no verdict."""

import numpy as np

from evaluation.errors import applies_if
from evaluation.hashing import stay_hashes
from evaluation.metrics.groups import quasi_identifiers
from evaluation.metrics.registry import metric
from evaluation.neighbours import nearest
from evaluation.samples import Pair, Sample, some

ASKED_ROWS = 1_000
SEARCHED_AT_ONCE = 100_000
NUMBER_CLASSES = 100


@metric("Real stays with an exact copy", area="privacy", bounds=(0, 1), everyone=True)
def copied_stays(pair: Pair) -> float:
    """The share of real stays that some synthetic stay repeats in every cell. Coarse stays coincide by chance."""
    real, other = (stay_hashes(side.encoded)[side.stays] for side in pair.sides)
    return np.isin(real, other).mean()


@metric("Minimum distance between rows", area="privacy", better=None, everyone=True, costly=True)
def minimum_distance(pair: Pair) -> float:
    """From 1,000 synthetic rows to all real rows, scaled and one-hot. Strangers often share a row, so 0 is no leak."""
    asked = pair.other.encoded.vectors(some(pair.other.rows, ASKED_ROWS, pair.rng("rows")), linear=True)
    parts = np.array_split(pair.real.rows, 1 + len(pair.real.rows) // SEARCHED_AT_ONCE)
    return min(nearest(asked, pair.real.encoded.vectors(rows, linear=True))[0].min() for rows in parts)


def equivalence_classes(*samples: Sample) -> list[np.ndarray]:
    """Each sample's stays, numbered alike where their quasi-identifiers are equal; numbers go by percentile."""
    columns = quasi_identifiers(samples[0].encoded)
    applies_if(columns, "the task names no quasi-identifiers")
    classes = np.zeros(sum(map(len, samples)), dtype=np.intp)
    for column in columns:
        values, known = map(np.concatenate, zip(*(sample.first(column) for sample in samples), strict=True))
        keys = ((column.rank(values) * NUMBER_CLASSES if column.is_numeric else values).astype(np.intp) + 1) * known
        classes = np.unique(classes * (keys.max() + 1) + keys, return_inverse=True)[1]
    return np.split(classes, np.cumsum([len(sample) for sample in samples[:-1]]))


@metric("Disclosure risk by the paper's formula", area="privacy", better=None, bounds=(0, 1), everyone=True)
def disclosure_risk(pair: Pair) -> float:
    """The mean over synthetic stays of 1 / (real stays with the same quasi-identifiers). The paper's limit is 0.09.
    It depends on class sizes alone, so a verbatim copy can meet it and a small real sample can miss it."""
    real, other = equivalence_classes(*pair.sides)
    sizes = np.bincount(real, minlength=other.max() + 1)[other]
    return np.mean((sizes > 0) / np.maximum(sizes, 1))
