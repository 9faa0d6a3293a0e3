"""Turn a user's features and labels into tensors, or say what is wrong with them."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor


def samples(x: Any, y: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor, int]:
    """The features as (samples, features), the labels as 0, 1, ..., and the number of classes."""
    features, labels = _features(x, dtype), _labels(y)
    if len(features) != len(labels):
        raise ValueError(f"x and y must have the same length, got {len(features)} and {len(labels)}")
    try:
        classes, numbers = np.unique(labels, return_inverse=True)
    except TypeError:
        raise TypeError("y must hold labels of one kind, such as all numbers or all strings") from None
    if len(classes) < 2:
        raise ValueError(f"y must hold at least two classes, got only {classes.tolist()[0]!r}")
    if len(classes) == len(labels):
        raise ValueError(f"y must hold class labels, got {len(labels)} values that all differ")
    return features, torch.from_numpy(numbers).long(), len(classes)


def _features(x: Any, dtype: torch.dtype) -> Tensor:
    if isinstance(x, Tensor):
        if x.is_complex():
            raise TypeError(f"x must hold real numbers, got {x.dtype}")
        features = x.detach().to_dense().to(dtype)
    else:
        try:
            array = np.asarray(x.toarray() if hasattr(x, "toarray") else x)
            if array.dtype.kind not in "biufO":
                raise TypeError
            with np.errstate(over="ignore"):
                features = torch.from_numpy(array.astype(torch.empty(0, dtype=dtype).numpy().dtype, "C"))
        except (TypeError, ValueError):
            raise TypeError(f"x must be a rectangular array of real numbers, got {x!r:.60}") from None
    if not features.ndim or not features.numel():
        raise ValueError(f"x must have a row of features per sample, got shape {tuple(features.shape)}")
    features = features.reshape(len(features), -1)
    if not torch.stack(features.aminmax()).isfinite().all():
        row, column = features.isfinite().logical_not().nonzero()[0].tolist()
        raise ValueError(
            f"x must be finite in {dtype}, got {features[row, column]} in sample {row}, feature {column}"
        )
    return features


def _labels(y: Any) -> np.ndarray:
    if isinstance(y, Tensor):
        y = y.detach().cpu().tolist()
    # NumPy would turn a NaN among strings into the class "nan".
    labels = np.asarray(y, dtype=object)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"y must hold one label per sample (for one-hot rows pass y.argmax(1)), got shape {labels.shape}"
        )
    for index, label in enumerate(labels):
        if _is_missing(label):
            raise ValueError(f"y must have no missing labels, got {label} at index {index}")
    return labels


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA refuses to be true or false
        return True
