"""Tell MNIST from Fashion-MNIST by their content. Their files have the same names and the same structure."""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nn.experiments._classify.formats import Bytes

_PUBLISHED_LENGTH = 60_000
# 99% of random sets of 30 images are within 0.22 of their own profile, and the two profiles are 0.5 apart.
_NEAR = 0.3


@dataclass(frozen=True)
class Marks:
    """What identifies a training set."""

    profile: tuple[int, ...]
    """The mean pixel in each 7 × 7 block, which a shuffled or shortened copy has too."""
    first_labels: tuple[int, ...]
    digests: tuple[str, str]
    """The MD5 of the pixels and of the labels, however they were packed."""


MARKS = {
    "mnist": Marks(
        (0, 16, 31, 3, 5, 80, 101, 13, 8, 82, 101, 11, 3, 44, 33, 1),
        (5, 0, 4, 1, 9, 2, 1, 3),
        ("6510e85a72c3e9475c492d559d3770d2", "e86ee40d66677c011a9abda399ec8c4d"),
    ),
    "fashion-mnist": Marks(
        (10, 78, 89, 18, 28, 109, 135, 61, 47, 134, 142, 70, 29, 94, 90, 34),
        (9, 0, 0, 3, 0, 2, 7, 2),
        ("f209073e486d5113ebe2cc431d4df862", "3236f6424fc25388b2834cb19942cf7e"),
    ),
}


def recognize(name: str, paths: list[Path], images: Bytes, labels: Bytes) -> bool:
    """Whether these are the images of `name`. Refuses the images or the labels of its twin."""
    digests = [hashlib.md5(part.data, usedforsecurity=False).hexdigest() for part in (images, labels)]
    changed = [path for path, a, b in zip(paths, digests, MARKS[name].digests, strict=True) if a != b]
    if not changed:
        return True
    profile = images.mean(0).reshape(4, 7, 4, 7).mean((1, 3)).ravel()
    near = {
        key: bool(np.linalg.norm(profile - marks.profile) < _NEAR * np.linalg.norm(marks.profile))
        for key, marks in MARKS.items()
    }
    (twin,) = MARKS.keys() - {name}
    if near[twin] and not near[name]:
        raise ValueError(f"root must hold {name}, but {paths[0]} has the images of {twin}")
    if tuple(labels[:8]) == MARKS[twin].first_labels:
        raise ValueError(f"root must hold {name}, but {paths[1]} has the labels of {twin}")
    if len(labels) == _PUBLISHED_LENGTH:
        warnings.warn(
            f"{changed[0]} is not the published file of {name}: it was changed, or is of another data set",
            stacklevel=3,
        )
    return near[name]
