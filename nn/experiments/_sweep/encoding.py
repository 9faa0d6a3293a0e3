"""Results as JSON and back, exactly. Reading runs no code that the file could choose."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from nn.experiments._classify.result import Comparison
from nn.experiments._pinn.result import PDESolution

_RESULTS: dict[str, Any] = {kind.__name__: kind for kind in (Comparison, PDESolution)}


def encode(value: Any) -> Any:
    """`value` as strict JSON data. What JSON lacks becomes an object whose key "$" names its type."""
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, np.ma.MaskedArray):
        if value.dtype.kind in "biufU" and value.dtype.char != "g":
            return _array("array" if isinstance(value, np.ndarray) else "scalar", value.dtype.str, value)
    elif value is None or type(value) in (bool, int, str):
        return value
    elif type(value) is float:
        return value if math.isfinite(value) else {"$": "float", "value": repr(value)}
    elif isinstance(value, torch.Tensor) and not value.is_complex():
        return _array("tensor", str(value.dtype).removeprefix("torch."), value)
    elif type(value) is list:
        return [encode(item) for item in value]
    elif isinstance(value, tuple) and not hasattr(value, "_fields"):
        return {"$": "tuple", "items": encode(list(value))}
    elif isinstance(value, Mapping):
        if all(type(key) is str and key != "$" for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$": "dict", "items": [encode(list(pair)) for pair in value.items()]}
    elif type(value) in _RESULTS.values():
        return {"$": type(value).__name__, "fields": encode(value.to_dict())}
    raise TypeError(
        f"a store cannot hold a {type(value).__name__}: return real numbers, strings, arrays, tensors or the "
        "results of compare and solve_pde, in lists, tuples or dicts (for other results, their to_dict())"
    )


def decode(data: Any) -> Any:
    """The inverse of `encode`. Tensors come back on the CPU."""
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    match data.get("$"):
        case None:
            return {key: decode(item) for key, item in data.items()}
        case "float":
            return float(data["value"])
        case "tuple":
            return tuple(decode(data["items"]))
        case "dict":
            return dict(decode(data["items"]))
        case "array":
            return np.array(decode(data["values"]), data["dtype"]).reshape(data["shape"])
        case "scalar":
            return np.array(decode(data["values"]), data["dtype"])[0]
        case "tensor":
            dtype = getattr(torch, data["dtype"])
            return torch.tensor(decode(data["values"]), dtype=dtype).reshape(data["shape"])
        case name:
            return _RESULTS[name](**decode(data["fields"]))


def _array(kind: str, dtype: str, value: Any) -> dict[str, Any]:
    values = encode(value.reshape(-1).tolist())
    return {"$": kind, "dtype": dtype, "shape": list(value.shape), "values": values}
