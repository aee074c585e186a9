"""Boosted trees that try to tell real from synthetic stays, and single transitions, on people they have not seen."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier

from evaluation.encoding import Features, Label, shared
from evaluation.metrics.registry import check, metric, rises_by
from evaluation.permutation import Contrast
from evaluation.samples import Pair, Sample, some
from evaluation.summaries import summaries

DETECTOR_PEOPLE = 40
CELLS, MIN_STAYS = 600_000, 500  # of each side's training table
TRAIN_ROWS, TEST_ROWS, CLUE_ROWS = 15_000, 10_000, 2_000
CLUES = 5


def auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive scores above a negative, ties counting half."""
    ordered = np.sort(negatives)
    return float((ordered.searchsorted(positives) + ordered.searchsorted(positives, "right")).mean() / 2 / len(ordered))


@dataclass(frozen=True)
class Detector:
    """A fitted classifier, with its test cases from the real and from the other side."""

    model: HistGradientBoostingClassifier
    labels: list[Label]
    cases: list[np.ndarray]  # 2 x (cases, labels)
    stays: list[np.ndarray]  # 2 x (cases,)
    scores: list[np.ndarray]  # 2 x (cases,)

    @property
    def auc(self) -> float:
        return auc(self.scores[1], self.scores[0])

    def contrast(self, pair: Pair, text: str) -> Contrast:
        """Each tested stay's part in the mean rank of its side's scores. The sides differ by the AUC less 1/2."""
        pooled = np.concatenate(self.scores)
        ranks = np.split((stats.rankdata(pooled) - 0.5) / len(pooled) - 0.5, [len(self.scores[0])])
        parts = []
        for side, stays, own in zip(pair.sides, self.stays, ranks, strict=True):
            tested, cases = np.unique(stays, return_inverse=True)
            parts.append(np.full((len(side), 1), np.nan))
            parts[-1][side.stays.searchsorted(tested), 0] = np.bincount(cases, own) * len(tested) / len(own)
        return Contrast([Label((), text)], parts[0], parts[1], one_sided=True)

    def clues(self, rng: np.random.Generator) -> dict[str, float]:
        """The features whose shuffling costs the most AUC. Whole variables are tried first, to save time."""
        real, other = (cases[some(np.arange(len(cases)), CLUE_ROWS // 2, rng)] for cases in self.cases)
        cases = np.vstack([real, other])
        shuffled = rng.permutation(cases)

        def auc_without(spoilt: list[bool]) -> float:
            scores = self.model.decision_function(np.where(spoilt, shuffled, cases))
            return auc(scores[len(real) :], scores[: len(real)])

        variables = dict.fromkeys(label.variables for label in self.labels)
        telling = sorted(variables, key=lambda v: auc_without([label.variables == v for label in self.labels]))[:CLUES]
        intact = auc_without([False] * len(self.labels))
        costs = {
            label.text: intact - auc_without([each == label for each in self.labels])
            for label in self.labels
            if label.variables in telling
        }
        return {
            text: costs[text] for text in sorted(costs, key=costs.__getitem__, reverse=True)[:CLUES] if costs[text] > 0
        }


def _stay_cases(sample: Sample, count: int, rng: np.random.Generator) -> tuple[Features, np.ndarray]:
    table = summaries(sample.encoded)
    stays = some(sample.stays, min(count, max(CELLS // len(table.labels), MIN_STAYS)), rng)
    return Features(table.labels, table.values[stays]), stays


def _step_cases(sample: Sample, count: int, rng: np.random.Generator) -> tuple[Features, np.ndarray]:
    encoded = sample.encoded
    rows = some(sample.moves, min(count, CELLS // (2 * len(encoded.columns))), rng) + 1
    named = {Label((), "step"): encoded.cohort.steps[rows]}
    for column, values in zip(encoded.columns, encoded.values, strict=True):
        named[Label((column.name,), f"{column.name}: value")] = values[rows]
        if not column.per_stay:
            named[Label((column.name,), f"{column.name}: change")] = values[rows] - values[rows - 1]
    return Features.of(named), encoded.cohort.stays[rows]


def _detector(pair: Pair, of_steps: bool) -> Detector:
    pair.needs_people(DETECTOR_PEOPLE)
    rng, cases_of = pair.rng(f"detector {of_steps}"), _step_cases if of_steps else _stay_cases
    trains, tests = (Pair(*half) for half in zip(*(s.split(2 * len(s) // 3, rng) for s in pair.sides), strict=True))
    if of_steps:
        trains.needs_time()
        tests.needs_time()
    train = [cases_of(side, TRAIN_ROWS, rng)[0].values for side in trains.sides]
    test = [cases_of(side, TEST_ROWS, rng) for side in tests.sides]
    model = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=50, max_leaf_nodes=12, max_bins=127, early_stopping=False, random_state=0
    ).fit(np.vstack(train), np.repeat([0, 1], [len(side) for side in train]))
    cases = [features.values for features, _ in test]
    scores = [model.decision_function(side) for side in cases]
    return Detector(model, test[0][0].labels, cases, [stays for _, stays in test], scores)


@shared
def stay_detector(pair: Pair) -> Detector:
    return _detector(pair, of_steps=False)


@shared
def step_detector(pair: Pair) -> Detector:
    pair.needs_time()
    return _detector(pair, of_steps=True)


DETECTORS = {"patient_detector": stay_detector, "transition_detector": step_detector}


@metric("Patient detector, AUC", bounds=(0, 1), costly=True)
def patient_auc(pair: Pair) -> float:
    """How well boosted trees tell real from synthetic stays, by each variable's level and movement: 0.5 is a guess."""
    return stay_detector(pair).auc


@metric("Transition detector, AUC", bounds=(0, 1), costly=True)
def step_auc(pair: Pair) -> float:
    """The same for single transitions, from the step, the values and their changes."""
    return step_detector(pair).auc


def _as_auc(real: float, synthetic: float) -> str:
    return f"AUC {0.5 + synthetic - real:.2f}, where 0.5 is a guess"


@check("Patient detector", "Its stays are easy to recognise", rises_by(0.4), _as_auc, figure=False)
def patient_detector(pair: Pair) -> Contrast:
    """Whether a classifier can tell real from synthetic stays."""
    return stay_detector(pair).contrast(pair, "A classifier tells real from synthetic stays")


@check("Transition detector", "Its single steps are easy to recognise", rises_by(0.3), _as_auc, figure=False)
def transition_detector(pair: Pair) -> Contrast:
    """Whether a classifier can tell real from synthetic transitions."""
    return step_detector(pair).contrast(pair, "A classifier tells real from synthetic transitions")
