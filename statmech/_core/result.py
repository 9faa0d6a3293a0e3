"""What the results of all three packages share."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from statmech._core.files import PathLike, csv_bytes, write_all
from statmech._core.stored import restore


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A frozen record whose arrays, in its fields or in dicts of them, are read-only too."""

    def __post_init__(self) -> None:
        for field in vars(self).values():
            for value in field.values() if isinstance(field, dict) else [field]:
                if isinstance(value, np.ndarray):
                    value.flags.writeable = False

    def __setstate__(self, state: Any) -> None:
        restore(self, state)
        Result.__post_init__(self)

    def to_dict(self) -> dict[str, Any]:
        """The fields by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Table(Result):
    """A result whose `to_dict` is columns of one length."""

    def to_csv(self, path: PathLike) -> None:
        """Write `to_dict()` as a table, with every digit. If that fails, an existing file stays whole."""
        write_all({path: csv_bytes(self.to_dict())})
