"""Problems whose answer is known by construction."""

import numpy as np


def planted(n, d, k, pairs=False, seed=0):
    """Return targets and rivals with exactly k intruders: k rivals inside the hull, or k pairs on either side of it."""
    rng = np.random.default_rng(seed)
    A, B = rng.normal(size=(n // 2, d)), rng.normal(size=(n - n // 2, d))
    A[:, 0], B[:, 0] = np.abs(A[:, 0]), -0.05 - np.abs(B[:, 0])
    inside = np.array([rng.dirichlet(np.ones(d + 1)) @ A[rng.integers(len(A), size=d + 1)] for _ in range(k)])
    # Each pair's midpoint is in the hull, and the plane x0 = 0 excludes its other row.
    B[:k] = 2 * inside.reshape(k, d) - B[k : 2 * k] if pairs else inside.reshape(k, d)
    rotation = np.linalg.qr(rng.normal(size=(d, d)))[0]
    return A @ rotation, B @ rotation


def thin(n, d, margin, condition, seed=0):
    """Return targets and rivals that crowd a gap of this width, or an overlap if it is negative, in skewed columns."""
    rng = np.random.default_rng(seed)
    X, side = rng.normal(size=(n, d)), np.where(np.arange(n) % 2, 1, -1)
    X[:, 0] = side * (margin / 2 + np.abs(X[:, 0]) * (np.arange(n) >= 8 * d))
    left, right = (np.linalg.qr(rng.normal(size=(d, d)))[0] for _ in range(2))
    X = X @ (left * np.geomspace(1, 1 / condition, d)) @ right + rng.normal(size=d)
    return X[side > 0], X[side < 0]
