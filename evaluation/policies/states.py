"""The paper's discrete states: partial least squares to a few components, then k-means."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans

FIT_ROWS = 10_000  # about 100 for each centre
_CHUNK = 1_024  # keeps the table of distances in the processor's cache


@dataclass(frozen=True, eq=False)
class States:
    """Numbers an observation by the centre nearest to its projection."""

    projection: np.ndarray  # (features, components)
    centres: np.ndarray  # (states, components)

    def __len__(self) -> int:
        return len(self.centres)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """(rows, features) -> (rows,)"""
        states = np.empty(len(observations), dtype=np.int64)
        half_norms = (self.centres**2).sum(axis=1) / 2
        for start in range(0, len(observations), _CHUNK):
            closeness = observations[start : start + _CHUNK] @ self.projection @ self.centres.T
            closeness -= half_norms
            states[start : start + _CHUNK] = closeness.argmax(axis=1)
        return states


def fit_states(
    frames: np.ndarray, rows: np.ndarray, actions: np.ndarray, count: int, components: int, seed: int
) -> States:
    """At most `count` states, along the directions in which the given `rows` of `frames` best predict `actions`."""
    drawn = np.random.default_rng(seed).choice(len(rows), min(len(rows), FIT_ROWS), replace=False)
    sample = frames[rows[drawn]].astype(float)
    spread = sample.std(axis=0)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6)
    projection = gain[:, None] * pls_rotation((sample - sample.mean(axis=0)) * gain, actions[drawn], components)
    points = (sample @ projection).round(4)

    centres = np.unique(points, axis=0)  # a table with few distinct rows gets one state for each
    if len(centres) > count:
        clustering = KMeans(count, n_init=1, max_iter=20, random_state=seed % 2**32)
        centres = clustering.fit(points).cluster_centers_
    return States(projection.astype(np.float32), centres.astype(np.float32))


def pls_rotation(centred: np.ndarray, actions: np.ndarray, components: int) -> np.ndarray:
    """The rotation of PLS regression on one-hot actions. (rows, features), (rows,) -> (features, components)

    It works on cross-products, so it reads the rows once. Components that would explain nothing are left zero.
    """
    gram = centred.T @ centred
    cross = np.stack([centred[actions == action].sum(axis=0) for action in np.unique(actions)], axis=1)
    rotation, loadings = np.zeros((2, centred.shape[1], components))
    for component in range(components):
        directions, strengths, _ = np.linalg.svd(cross, full_matrices=False)
        if strengths[0] < 1e-9 * len(centred):
            break
        direction = directions[:, 0] - rotation @ (loadings.T @ directions[:, 0])
        loading = gram @ direction / (direction @ gram @ direction)
        cross -= np.outer(loading, direction @ cross)
        rotation[:, component], loadings[:, component] = direction, loading
    return rotation
