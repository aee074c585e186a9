"""Train on synthetic, test on real: what a model loses against the same model trained on as many real stays."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score

from evaluation.columns import Column
from evaluation.encoding import Encoded, shared
from evaluation.errors import require
from evaluation.metrics.detection import auc
from evaluation.metrics.joint import logistic
from evaluation.metrics.links import is_action, is_state, is_vital
from evaluation.metrics.registry import metric
from evaluation.samples import Pair, Sample, some

PREDICTOR_PEOPLE = 25
MIN_CASES = 5  # of each class, in the real training and test stays
ROWS = 10_000
SIGNED = (-np.inf, np.inf)


@shared
def _parts(pair: Pair) -> tuple[Sample, Sample, Sample]:
    """Real and other training stays of one size, and real test stays: the holdout, or else a third of the real."""
    pair.needs_people(PREDICTOR_PEOPLE)
    rng = pair.rng("prediction")
    real, test = (pair.real, pair.holdout) if pair.holdout else pair.real.split(2 * len(pair.real) // 3, rng)
    return real, pair.other.split(len(real), rng)[0], test


def target_of(encoded: Encoded, name: str | None) -> Column:
    """The one named, or the first outcome, or a series' first measured number, or the last variable that varies."""
    if name is not None:
        return encoded.column(name)
    usable = [c for c in encoded.columns if not c.degenerate and c.variable in encoded.task.declared]
    candidates = [c for c in usable if c.variable.role == "outcome"] + [c for c in usable if is_vital(c)] + usable[::-1]
    require(candidates, "no variable varies")
    return candidates[0]


def _cases(sample: Sample, target: Column) -> tuple[np.ndarray, np.ndarray]:
    """The first half of each stay (stays, features), and whether the target ends high or at its commonest level."""
    encoded, cohort = sample.encoded, sample.encoded.cohort
    stays = sample.stays[sample.first(target)[1] | (not target.per_stay)]
    hidden = encoded.entries(lambda c: c.variable.role == "outcome" or (c is target and c.per_stay))
    early = encoded.vectors(encoded.grid(6, share=0.5)[stays])[..., ~hidden]
    features = np.hstack([early.mean(axis=1), early[:, -1]]) if encoded.task.time else early[:, 0]
    values = encoded.values[target.place, cohort.ends[stays]]
    if target.is_nominal:
        return features, values == np.bincount(target.knots.astype(np.intp)).argmax()
    return features, target.rank(values) > 0.5


@shared
def _outcome_losses(pair: Pair) -> tuple[float, float]:
    """AUROC and AUPRC after training on real stays, less the same after training on the others."""
    target = target_of(pair.real.encoded, pair.target)
    real, other, (features, truth) = (_cases(part, target) for part in _parts(pair))
    require(features.shape[1], f"nothing is left to predict {target.name} from")
    fewest = min(np.bincount(labels, minlength=2).min() for labels in (real[1], truth))
    require(fewest >= MIN_CASES, f"needs at least {MIN_CASES} training and test stays in each class of {target.name}")

    def skill(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(truth))
        if labels.any() and not labels.all():
            scores = logistic(inputs, labels).decision_function(features)
        return np.array([auc(scores[truth], scores[~truth]), average_precision_score(truth, scores)])

    auroc, auprc = skill(*real) - skill(*other)
    return auroc, auprc


@metric("AUROC difference", area="utility", bounds=(0, 1))
def auroc_difference(pair: Pair) -> float:
    """The absolute gap between logistic regressions trained on real and on synthetic stays, tested on real ones."""
    return abs(_outcome_losses(pair)[0])


@metric("AUPRC difference", area="utility", bounds=(0, 1))
def auprc_difference(pair: Pair) -> float:
    """The same for the area under the precision-recall curve."""
    return abs(_outcome_losses(pair)[1])


@metric("Predicting the target: AUROC lost", area="utility", bounds=SIGNED, limit=0.05)
def outcome_loss(pair: Pair) -> float:
    """What a logistic regression of the target loses by training on synthetic stays. Below 0, it gains."""
    return _outcome_losses(pair)[0]


def _step_loss(pair: Pair, wanted: Callable[[Column], bool], known_next: Callable[[Column], bool]) -> float:
    """The R-squared lost by a ridge regression of some variables of the next row on this row and the rest known."""
    entries, rng = pair.real.encoded.entries, pair.rng("next step")
    require(entries(wanted).any(), "needs a measured number that varies")

    def cases(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        rows = some(sample.moves, ROWS, rng)
        require(len(rows) > 1, "needs stays of more than one row")
        now, following = sample.encoded.vectors(rows), sample.encoded.vectors(rows + 1)
        known = [now[:, entries(lambda c: c.variable.role != "outcome")], following[:, entries(known_next)]]
        return np.hstack(known), following[:, entries(wanted)]

    real, other, (inputs, truth) = map(cases, _parts(pair))
    spread = truth.var(axis=0, dtype=float).sum()
    require(spread > 1e-9, "what it predicts never varies in the test stays")
    errors = [(Ridge().fit(*side).predict(inputs).reshape(truth.shape) - truth) ** 2 for side in (real, other)]
    return (errors[1] - errors[0]).sum(axis=1).mean(dtype=float) / spread


@metric("Predicting the next measurements: R² lost", area="utility", bounds=SIGNED, limit=0.1)
def next_state_loss(pair: Pair) -> float:
    """What a linear model of the next row's numbers loses by training on synthetic stays."""
    pair.needs_time()
    return _step_loss(pair, is_vital, lambda _: False)


@metric("Predicting the next action: R² lost", area="utility", bounds=SIGNED, limit=0.1)
def next_action_loss(pair: Pair) -> float:
    """What a linear model of the clinician's next action loses by training on synthetic stays."""
    pair.needs_actions()
    return _step_loss(pair, is_action, lambda column: is_state(column) and not column.per_stay)
