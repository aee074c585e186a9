"""Which numbers move together. A small cohort stops training long before the denoiser has learned that."""

import numpy as np

_DOUBT = 30  # rows at which a correlation is half believed
_LEAST_VARIANCE = 0.02


def noise_mixing(changes: np.ndarray) -> np.ndarray:
    """A matrix that gives standard normal noise the correlations of `changes`, which is 0 where nothing was drawn.

    (rows, numbers) -> (numbers, numbers)
    """
    drawn = (changes != 0).astype(float)
    counts, squares = drawn.T @ drawn, (changes**2).T @ drawn
    correlations = changes.T @ changes / np.sqrt(squares * squares.T + 1e-12) * counts / (counts + _DOUBT)
    np.fill_diagonal(correlations, 1)
    # Pairs are seen on different rows, so their correlations need not fit each other.
    variances, axes = np.linalg.eigh(correlations)
    root = axes * np.sqrt(variances.clip(min=_LEAST_VARIANCE)) @ axes.T
    return root / np.linalg.norm(root, axis=0)
