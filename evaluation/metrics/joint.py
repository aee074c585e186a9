"""Whole rows: distances between the joint distributions, on capped random rows of each side."""

import warnings

import numpy as np
from scipy import optimize, spatial, special, stats
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances

from evaluation.encoding import shared
from evaluation.errors import require
from evaluation.metrics.registry import metric
from evaluation.samples import Pair

ROWS = 10_000
KERNEL_ROWS = 2_000
TRANSPORT_ROWS = 500
CLUSTERS, CLUSTERINGS = 20, 3
RIDGE = 0.01


def gaussian_hellinger(first: np.ndarray, second: np.ndarray) -> float:
    """Between normal distributions fitted to two tables. A small ridge allows for one-hot and constant columns."""
    covariances = [np.atleast_2d(np.cov(side.T)) + RIDGE * np.eye(side.shape[1]) for side in (first, second)]
    mixed, gap = np.mean(covariances, axis=0), first.mean(axis=0) - second.mean(axis=0)
    own, pooled = np.linalg.slogdet(np.array(covariances))[1].mean(), np.linalg.slogdet(mixed)[1]
    bhattacharyya = gap @ np.linalg.solve(mixed, gap) / 8 + (pooled - own) / 2
    return float(np.sqrt(-np.expm1(-max(bhattacharyya, 0.0))))


@metric("Multivariate Hellinger distance", bounds=(0, 1))
def hellinger(pair: Pair) -> float:
    """Between normal distributions fitted to the normal scores of the pooled rows: 0 if equal, 1 if far apart."""
    pair.needs_people(2)
    scores = np.vstack(pair.vectors(2 * ROWS, "hellinger")).T.astype(float, order="C")
    for entry in scores:
        if ((entry == 0) | (entry == 1)).all():  # any two values give the same distance, so ranking is skipped
            entry /= entry.std() or 1.0
        else:
            entry[:] = special.ndtri((stats.rankdata(entry) - 0.5) / len(entry))
    return gaussian_hellinger(*np.split(scores.T, 2))


def squared_mmd(first: np.ndarray, second: np.ndarray) -> float:
    """The unbiased estimate for two tables of one size, with k(x, y) = exp(-|x - y|^2 / (2 median^2))."""
    count, pooled = len(first), np.vstack([first, second])
    distances = spatial.distance.pdist(pooled[:: 1 + len(pooled) // 1000])
    width = float(np.median(distances[distances > 0])) if distances.any() else 1.0

    def total(a: np.ndarray, b: np.ndarray) -> float:
        return np.exp(euclidean_distances(a, b, squared=True) / (-2 * width**2)).sum(dtype=float)

    within = (total(first, first) + total(second, second) - 2 * count) / (count * (count - 1))
    return within - 2 * total(first, second) / count**2


@metric("Maximum mean discrepancy, squared", bounds=(-np.inf, np.inf), costly=True)
def mmd(pair: Pair) -> float:
    """With a Gaussian kernel as wide as the median distance between rows. It is unbiased, so it can be below 0."""
    pair.needs_people(2)
    return squared_mmd(*pair.vectors(KERNEL_ROWS, "mmd"))


@metric("Wasserstein distance, whole rows")
def joint_wasserstein(pair: Pair) -> float:
    """The mean distance between real and synthetic rows under the best one-to-one matching of 500 of each."""
    costs = spatial.distance.cdist(*pair.vectors(TRANSPORT_ROWS, "transport"))
    return costs[optimize.linear_sum_assignment(costs)].mean()


def cluster_gaps(clusters: np.ndarray, is_real: np.ndarray) -> tuple[float, float]:
    """The mean squared gap between a cluster's real share and the overall one: unweighted, and weighted by size."""
    sizes, real = np.bincount(clusters), np.bincount(clusters, is_real)
    gaps = (real[sizes > 0] / sizes[sizes > 0] - is_real.mean()) ** 2
    return gaps.mean(), np.average(gaps, weights=sizes[sizes > 0])


def _labelled(pair: Pair, purpose: str) -> tuple[np.ndarray, np.ndarray]:
    rows = np.vstack(pair.vectors(ROWS, purpose))
    require(len(rows) >= 5 * CLUSTERS, f"needs at least {5 * CLUSTERS // 2} rows on each side")
    return rows, np.arange(len(rows)) < len(rows) // 2


@shared
def _clusterings(pair: Pair) -> np.ndarray:
    found = []
    for repeat in range(CLUSTERINGS):
        rows, is_real = _labelled(pair, f"clustering {repeat}")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct rows than clusters
            found.append(cluster_gaps(KMeans(CLUSTERS, max_iter=20, random_state=repeat).fit_predict(rows), is_real))
    return np.array(found)


@metric("Log-cluster", bounds=(-np.inf, np.log(0.25)), costly=True)
def log_cluster(pair: Pair) -> float:
    """The pooled rows fall into 20 clusters; this is the log of the mean squared gap of their real shares from 1/2."""
    return np.log(_clusterings(pair)[:, 0].clip(min=1e-12)).mean()


@metric("Cluster measure", bounds=(0, 0.25), costly=True)
def cluster(pair: Pair) -> float:
    """The same squared gaps, weighted by the size of their clusters, without the log."""
    return _clusterings(pair)[:, 1].mean()


def logistic(inputs: np.ndarray, labels: np.ndarray, penalty: float = 1.0) -> LogisticRegression:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # raised if the start is the optimum
        return LogisticRegression(C=1 / penalty, solver="newton-cholesky").fit(inputs.astype(float), labels)


@shared
def _propensity(pair: Pair) -> tuple[float, float]:
    """The pMSE, and what it would be by chance if rows were independent."""
    rows, is_real = _labelled(pair, "propensity")
    chances = logistic(rows, is_real, penalty=1e-3).predict_proba(rows)[:, 1]
    slopes = np.linalg.matrix_rank(np.atleast_2d(np.cov(rows.T)), tol=1e-9)
    return np.mean((chances - 0.5) ** 2), max(slopes, 1) / 8 / len(rows)


@metric("Propensity mean squared error", bounds=(0, 0.25), costly=True)
def pmse(pair: Pair) -> float:
    """How far from 1/2 a logistic regression puts each row's chance of being real."""
    return _propensity(pair)[0]


@metric("pMSE ratio", costly=True)
def pmse_ratio(pair: Pair) -> float:
    """Against its expectation for independent rows. One patient's rows are alike, so a series' floor is far above 1."""
    return np.divide(*_propensity(pair))
