"""Exact nearest neighbours in bounded memory."""

import numpy as np

ASKED_AT_ONCE, SEARCHED_AT_ONCE = 512, 4096


def nearest(
    asked: np.ndarray, searched: np.ndarray, owners: tuple[np.ndarray, np.ndarray] | None = None, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Euclidean distances and places of the `count` nearest searched points, nearest first. 2 x (asked, count)

    `owners` gives the person of each asked and each searched point; nobody is their own neighbour.
    """
    centre = asked.mean(axis=0)  # float32 products lose less around 0
    # With these extra columns, one product gives the squared distance less the asked point's own square.
    left = np.column_stack([asked - centre, np.ones(len(asked), dtype=np.float32)])
    best = np.full((len(asked), count), np.inf, dtype=np.float32)
    places = np.zeros((len(asked), count), dtype=np.intp)
    for start in range(0, len(searched), SEARCHED_AT_ONCE):
        block = searched[start : start + SEARCHED_AT_ONCE] - centre
        right = np.column_stack([-2 * block, np.einsum("ij,ij->i", block, block)]).T
        for first in range(0, len(asked), ASKED_AT_ONCE):
            part = slice(first, first + ASKED_AT_ONCE)
            scores = left[part] @ right
            if owners is not None:
                scores[owners[0][part, None] == owners[1][start : start + SEARCHED_AT_ONCE]] = np.inf
            for _ in range(count):
                _keep_best(scores, start, best[part], places[part])
    # Measured afresh, so that a copy is at exactly 0.
    distances = np.column_stack([np.linalg.norm(asked - searched[column], axis=1) for column in places.T])
    return np.where(np.isinf(best), np.inf, distances), places


def _keep_best(scores: np.ndarray, start: int, best: np.ndarray, places: np.ndarray) -> None:
    """Move each row's lowest score into its sorted list of the best, if it belongs there."""
    rows, found = np.arange(len(scores)), scores.argmin(axis=1)
    candidates = np.column_stack([best, scores[rows, found]])
    order = np.argsort(candidates, axis=1, kind="stable")[:, :-1]
    best[:] = np.take_along_axis(candidates, order, axis=1)
    places[:] = np.take_along_axis(np.column_stack([places, start + found]), order, axis=1)
    scores[rows, found] = np.inf
