"""What the fitted models of an estimator know about a patient at each step."""

import numpy as np

from healthgym_env.offline import Transitions

MAX_FEATURES = 64
_SAMPLE_ROWS = 20_000
_LIMIT = 5.0


def scaling(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale. (rows, columns) -> (columns,), (columns,)

    A two-valued column is scaled by half its span, since its standard deviation would blow up a rare level.
    """
    low, high = columns.min(axis=0), columns.max(axis=0)
    spread = np.where(_is_two_valued(columns), (high - low) / 2, columns.std(axis=0, dtype=float))
    return columns.mean(axis=0, dtype=float), np.where(spread > 1e-6, spread, 1.0)


def features(log: Transitions) -> np.ndarray:
    """The observation, a bend in each of its numbers, and how the stay has gone so far. (transitions, features)

    Collinear directions are dropped, and past `MAX_FEATURES` the weakest ones.
    """
    rewards = log.rewards - log.rewards.mean()
    before = np.cumsum(rewards) - rewards
    so_far = (before - before[np.arange(len(log)) - log.steps]) / np.maximum(log.steps, 1)
    latest = np.where(log.steps > 0, np.roll(rewards, 1), 0)
    columns = np.column_stack([log.observations, np.array([latest, so_far], dtype=np.float32).T])

    sample = np.random.default_rng(0).choice(len(log), min(len(log), _SAMPLE_ROWS), replace=False)
    mean, scale = (part.astype(np.float32) for part in scaling(columns[sample]))
    columns = ((columns - mean) / scale).clip(-_LIMIT, _LIMIT)
    columns = np.hstack([columns, np.abs(columns[:, ~_is_two_valued(columns[sample])])])
    columns -= columns[sample].mean(axis=0)
    variances, directions = np.linalg.eigh(np.cov(columns[sample], rowvar=False, bias=True))
    strongest = directions[:, -np.clip((variances > 1e-8).sum(), 1, MAX_FEATURES) :]
    return columns @ strongest.astype(np.float32)


def _is_two_valued(columns: np.ndarray) -> np.ndarray:
    return ((columns == columns.min(axis=0)) | (columns == columns.max(axis=0))).all(axis=0)
