"""Which numbers move together. A small cohort stops training long before the denoiser has learned that."""

from typing import NamedTuple

import numpy as np

_DOUBT = 30  # rows at which a correlation is half believed
_LEAST_VARIANCE = 0.02


class Links(NamedTuple):
    """Numbers that are drawn together."""

    members: np.ndarray  # (members,) their places among the block's numbers
    mixing: np.ndarray  # (members, members) gives standard normal noise their correlations


def find_links(changes: np.ndarray, follows: float) -> list[Links]:
    """The numbers that lead, then any of whose variance those explain the share `follows`.

    `changes` is (rows, numbers), and 0 where nothing was drawn.
    """
    correlations = _correlations(changes)
    leads, is_needed = np.ones(len(correlations), dtype=bool), np.zeros(len(correlations), dtype=bool)
    while True:
        places = np.flatnonzero(leads)
        precision = np.linalg.inv(correlations[np.ix_(leads, leads)])
        explained = np.where(is_needed[places], 0, 1 - 1 / precision.diagonal())
        if explained[best := explained.argmax()] < follows:
            break
        leads[places[best]] = False
        # What a follower leans on must stay in the lead.
        is_needed[places] |= np.abs(precision[best]) > 0.25 * precision[best, best]
    links = [Links(places, _root(correlations[np.ix_(leads, leads)]))]
    if not leads.all():
        remaining = np.linalg.inv(np.linalg.inv(correlations)[np.ix_(~leads, ~leads)])
        links.append(Links(np.flatnonzero(~leads), _root(remaining)))
    return links


def _correlations(changes: np.ndarray) -> np.ndarray:
    drawn = (changes != 0).astype(float)
    counts, squares = drawn.T @ drawn, (changes**2).T @ drawn
    correlations = changes.T @ changes / np.sqrt(squares * squares.T + 1e-12) * counts / (counts + _DOUBT)
    np.fill_diagonal(correlations, 1)
    # Pairs are seen on different rows, so their correlations need not fit each other.
    root = _root(correlations, _LEAST_VARIANCE)
    return root.T @ root


def _root(covariances: np.ndarray, least: float = 0) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariances)
    root = axes * np.sqrt(variances.clip(min=least)) @ axes.T
    return root / np.linalg.norm(root, axis=0)
