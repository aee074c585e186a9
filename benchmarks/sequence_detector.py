"""Tell real from synthetic stays by their raw sequences. No generator is trained or calibrated on what this sees.

    python benchmarks/sequence_detector.py REAL SYNTHETIC --task TASK

Random dilated convolutions over a few columns at a time, pooled over each stay, as in ROCKET (Dempster et al.), feed
a logistic regression and boosted trees. The figure is the cross-validated AUC of the two together; 0.5 is best.
"""

import argparse

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

import healthgym_env
from healthgym_env.cohort import Cohort

KERNELS, MOST_STAYS = 200, 3000


def pooled_convolutions(cohort: Cohort, rng: np.random.Generator) -> np.ndarray:
    """For each kernel, a stay's share of outputs above a threshold and their mean size. (stays, 2 * KERNELS)"""
    values = cohort.values[:, np.ptp(cohort.values, axis=0) > 0]
    channels = scale(ndtri(rankdata(values, axis=0) / (len(values) + 1))).T.astype(np.float32)
    rows, features = np.arange(len(values)), []
    for _ in range(KERNELS):
        chosen = channels[rng.choice(len(channels), rng.integers(1, 4))]
        weights = rng.normal(size=(rng.choice([2, 3, 5]), len(chosen)))
        weights -= weights.mean(axis=0) * rng.integers(2)  # half of the kernels see only changes
        dilation = int(max(cohort.lengths.mean() / len(weights), 1) ** rng.random())
        taps = (own @ chosen[:, rows - np.minimum(tap * dilation, cohort.steps)] for tap, own in enumerate(weights))
        output = sum(taps)
        for by_row in (output > rng.choice(output), np.abs(output)):
            features.append(np.add.reduceat(by_row.astype(float), cohort.starts) / cohort.lengths)
    return scale(np.column_stack(features))


def detection_auc(real: Cohort, synthetic: Cohort) -> float:
    count = min(len(real), len(synthetic), MOST_STAYS)
    both = Cohort.concat([cohort.take(np.arange(count)) for cohort in (real, synthetic)])
    features, labels = pooled_convolutions(both, np.random.default_rng(0)), np.repeat([0, 1], count)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    models = (
        LogisticRegression(C=0.3, max_iter=300),
        HistGradientBoostingClassifier(max_iter=60, max_depth=4, max_bins=31, early_stopping=False),
    )
    scores = sum(cross_val_predict(model, features, labels, cv=folds, method="decision_function") for model in models)
    return float(roc_auc_score(labels, scores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("real")
    parser.add_argument("synthetic")
    parser.add_argument("--task", required=True)
    args = parser.parse_args()
    print(
        round(detection_auc(*(healthgym_env.read_cohort(path, args.task) for path in (args.real, args.synthetic))), 3)
    )
