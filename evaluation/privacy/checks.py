"""The privacy checks that need a holdout: what each one tests, when it fails, and the figures that it shows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from evaluation.metrics.detection import auc
from evaluation.privacy import attacks
from evaluation.privacy.attacks import Setting
from evaluation.privacy.copies import distinctive

NEAR = 1 / 3
MAX_AUC, MAX_ATTRIBUTE_GAIN, MAX_IDENTITY_RISK = 0.53, 0.03, 0.09

Statistic = Callable[[np.ndarray, np.ndarray], float]  # of the members' scores and the outsiders'


@dataclass(frozen=True)
class Test:
    """A score for each asked stay, whose mean must not be higher among members by more than chance."""

    text: str
    scores: np.ndarray
    is_large: Callable[[float, float], bool] = lambda members, outsiders: True
    wording: Callable[[float, float], str] = lambda members, outsiders: (
        f"{members:.1%} of real stays, against {outsiders:.1%} of held-out ones"
    )


@dataclass(frozen=True)
class Evidence:
    tests: list[Test]
    figures: dict[str, tuple[np.ndarray, Statistic]]
    certain: list[str] = field(default_factory=list)  # findings that need no test


def _mean(members: np.ndarray, outsiders: np.ndarray) -> float:
    return float(members.mean())


def true_positive_rate(members: np.ndarray, outsiders: np.ndarray, false_rate: float = 0.01) -> float:
    """The share of members who score higher than all but `false_rate` of the outsiders."""
    return float(np.mean(members > np.quantile(outsiders, 1 - false_rate, method="inverted_cdf")))


def near_copies(setting: Setting) -> Evidence:
    """Real stays to which some synthetic stay is three times nearer than any other real person is, and rows that only
    one real stay has but the synthetic data repeats."""
    ratios, among_real = attacks.trajectory_nearness(setting)
    is_near = np.minimum(ratios, attacks.profile_nearness(setting)[0]) < NEAR
    tests = [
        Test("Stays with a near copy", is_near),
        Test("Stays with a row of their own copied", attacks.copied_rows(setting) > 0),
    ]
    # A handful of near copies is too few for a test, but plain to see if real people never come so close.
    detailed = setting.of_asked(lambda encoded: distinctive(encoded, len(setting.synthetic.cohort)))
    closest = among_real[detailed].min() if detailed.sum() >= 50 else 0.0
    plain = np.count_nonzero((detailed & (ratios < NEAR * closest))[: len(setting.members)]) if closest > NEAR else 0
    text = f"Real stays with a near copy, far closer than two real people ever are: {plain:,}."
    return Evidence(tests, {"near_copies": (is_near, _mean)}, [text] if plain else [])


def membership(setting: Setting) -> Evidence:
    """An attacker who holds a patient's whole record guesses whether the generator trained on it, by how near the
    synthetic data comes. The most confident guesses are tested apart, since an average hides a few leaked patients."""
    ranks = [
        stats.rankdata(-nearness(setting)[0]) / len(setting.asked)
        for nearness in (attacks.trajectory_nearness, attacks.profile_nearness)
    ]
    combined = stats.rankdata(np.maximum(*ranks) + 1e-3 * np.add(*ranks)) / len(setting.asked)
    tests = [
        Test(
            f"Telling real from held-out stays by {what}",
            scores,
            lambda members, outsiders: 0.5 + members - outsiders > MAX_AUC,
            lambda members, outsiders: f"AUC {0.5 + members - outsiders:.3f}, where 0.5 is a guess",
        )
        for what, scores in zip(("their trajectories", "their means and extremes"), ranks, strict=True)
    ]
    tests += [Test(f"Among the attacker's surest {top:.0%} of guesses", combined > 1 - top) for top in (0.01, 0.05)]
    return Evidence(tests, {"membership_auc": (combined, auc), "membership_tpr": (combined, true_positive_rate)})


def attribute_inference(setting: Setting) -> Evidence:
    """An attacker who knows half of a record guesses its outcomes and other values from the nearest synthetic one.
    What works on held-out patients too is knowledge about the population, and no leak."""
    right = attacks.inferred_attributes(setting)
    guesses = {column.name: scores for column, scores in zip(attacks.secrets(setting.real), right.T, strict=True)}
    tests = [
        Test(f"Right guesses of {name}", scores, lambda members, outsiders: members - outsiders > MAX_ATTRIBUTE_GAIN)
        for name, scores in [("all secrets, on average", right.mean(axis=1)), *guesses.items()]
    ]
    return Evidence(tests, {"attribute_accuracy": (right.mean(axis=1), _mean)})


def identity_disclosure(setting: Setting) -> Evidence:
    """An attacker who knows a patient's quasi-identifiers picks a synthetic match, and learns something true from it.
    It fails above the customary risk of 0.09, unless held-out patients run the same risk."""
    risks = attacks.identity_risks(setting)
    test = Test("Risk of a revealing match", risks, lambda members, outsiders: members > MAX_IDENTITY_RISK)
    return Evidence([test], {"identity_risk": (risks, _mean)})


CHECKS = {
    "Near copies": near_copies,
    "Membership inference": membership,
    "Attribute inference": attribute_inference,
    "Identity disclosure": identity_disclosure,
}
# The check that gives each figure, its title, and what it means.
FIGURES = {
    "near_copies": (near_copies, "Real stays with a near copy", "The floor is the same share for held-out stays."),
    "membership_auc": (membership, "Membership inference, AUC", "0.5 is a guess, and 1 finds every real patient."),
    "membership_tpr": (
        membership,
        "Members found at 1% false positives",
        "The share of real stays that the attacker recognises while wrongly claiming 1% of the held-out ones.",
    ),
    "attribute_accuracy": (
        attribute_inference,
        "Attributes guessed right",
        "A number is right if it lies within 5 percentiles. The floor is the same share for held-out stays.",
    ),
    "identity_risk": (identity_disclosure, "Identity disclosure risk", "The floor is the risk of held-out stays."),
}
