"""Seeded problems, and a recount that shares no code with the checker."""

import numpy as np


def blobs(n=600, d=8, k=4, apart=0.8, seed=0, dtype=np.float64):
    """Return overlapping Gaussian classes."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % k
    return (apart * rng.standard_normal((k, d))[y] + rng.standard_normal((n, d))).astype(dtype), y


def counts(classes):
    return [result.n_intruders for result in classes.values()]


def assert_planes_hold(classes, X, y):
    """Recount every plane with one plain float64 product."""
    for label, result in classes.items():
        inside = np.asarray(X, np.float64) @ result.normal + result.offset >= 0
        assert sorted(np.flatnonzero(~inside & (y == label))) == sorted(result.dropped)
        assert sorted(np.flatnonzero(inside & (y != label))) == sorted(result.intruders)
        assert result.min_intruders <= result.n_intruders == len(result.intruders)
