"""Networks that separate points and sets, built without training and certified on the whole sets.

One squashing layer separates two points (Lemma 3.1), one hidden layer a point from a set (Lemma 3.2), two hidden
layers two sets (Lemma 3.3), and three approximate any continuous function (Theorem 3.4). docs/lemmas.md explains how.
"""

from .._network import Network
from ._approximation import Approximation, Bound, approximate
from ._certificate import Certificate, certify
from ._construction import Stage
from ._loading import load
from ._regions import Region, ball, box, points, union
from ._separation import (
    PointSeparator,
    Separator,
    SetSeparator,
    separate_point_from_set,
    separate_points,
    separate_sets,
)
from ._squashing import SQUASHES, Squash

__all__ = [
    "SQUASHES",
    "Approximation",
    "Bound",
    "Certificate",
    "Network",
    "PointSeparator",
    "Region",
    "Separator",
    "SetSeparator",
    "Squash",
    "Stage",
    "approximate",
    "ball",
    "box",
    "certify",
    "load",
    "points",
    "separate_point_from_set",
    "separate_points",
    "separate_sets",
    "union",
]
