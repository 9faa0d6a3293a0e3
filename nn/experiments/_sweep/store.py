"""A folder of finished runs: one JSON file each, which says by itself what made it."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import tempfile
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nn.experiments._sweep import encoding, fingerprint, format1

FORMAT, VERSION = "statmech-nn sweep", 1


class Store:
    """The saved results of `run` for `settings`, which are addressed by their position."""

    def __init__(self, folder: Path, run: Callable[..., Any], settings: Sequence[Mapping[str, Any]]) -> None:
        self.folder, self.run, self.settings = folder, run, settings
        self.keys = _keys(settings)
        self.digests = {
            name: format1.digest(value, strict=False) for name, value in fingerprint.ingredients(run).items()
        }
        self.written_to: set[str] = set()
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(f"store must be a folder, got the file {folder}")

    def load(self, accept_changes: bool) -> dict[int, Any]:
        """The results that the folder holds. It raises if another function made any of them."""
        records = {k: record for k in range(len(self.keys)) if (record := self._read(k))}
        functions = {k: record["function"] for k, record in records.items()}
        ignored = {name for function in functions.values() for name in function["written_to"]}
        for k, function in functions.items():
            saved = function["digests"]
            # Entries of a dict may come and go. Any other new name comes with new code, or a new kind.
            shared = (saved.keys() & self.digests.keys()) - ignored | {"run"}
            changed = sorted(name for name in shared if saved.get(name) != self.digests[name])
            if changed and not (accept_changes or format1.made_by(self.run, function)):
                raise ValueError(
                    f"store must hold runs of this function, but {self._path(k)} was made by a different one "
                    f"({function['name']}, Python {function['python']}). They differ in "
                    f"{', '.join(changed):.200}. Use another folder, or pass accept_changes=True if the "
                    "saved results are still right."
                )
        return {k: encoding.decode(record["result"]) for k, record in records.items()}

    def prepare(self) -> None:
        """Fail now, and not after the first run, if the folder cannot be written."""
        self.folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.folder).close()

    def save(self, index: int, result: Any) -> Any:
        """Write one result, whole or not at all, and return it as a later sweep will read it."""
        record = {
            "format": FORMAT,
            "version": VERSION,
            "key": self.keys[index],
            "setting": {name: _describe(value) for name, value in self.settings[index].items()},
            "function": self._function(),
            "result": encoding.encode(result),
        }
        record["checksum"] = _checksum(record)
        partial = self.folder / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("w", encoding="ascii") as file:
                json.dump(record, file, allow_nan=False)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path(index))
        finally:
            partial.unlink(missing_ok=True)
        return encoding.decode(record["result"])

    def _function(self) -> dict[str, Any]:
        # A container or an int that changes during the sweep is a log, a cache or a counter, and not part
        # of the question. A generator or a model that changes is: its first state decides the results.
        for name, value in fingerprint.ingredients(self.run).items():
            if name in self.written_to or not isinstance(value, list | dict | set | int):
                continue
            if self.digests.get(name) != format1.digest(value, strict=False):
                self.written_to.add(name)
        return {
            "name": getattr(self.run, "__qualname__", type(self.run).__name__),
            "python": platform.python_version(),
            "digests": self.digests,
            "written_to": sorted(self.written_to),
        }

    def _path(self, index: int) -> Path:
        return self.folder / f"run-{self.keys[index][:20]}.json"

    def _read(self, index: int) -> dict[str, Any] | None:
        path = self._path(index)
        try:
            record = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            record = None
        if isinstance(record, dict) and record.get("format") == FORMAT:
            version = record.get("version")
            if isinstance(version, int) and version > VERSION:
                raise ValueError(
                    f"{path} has format version {version}, and this statmech-nn reads version {VERSION}: "
                    "upgrade statmech-nn, or use another folder as the store"
                )
            if record.pop("checksum", None) == _checksum(record) and record["key"] == self.keys[index]:
                return record
        warnings.warn(f"{path} is damaged or was edited, so its setting runs again", RuntimeWarning, 5)
        return None


def _keys(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    positions: dict[str, int] = {}
    for k, setting in enumerate(settings):
        try:
            key = format1.digest(sorted(setting.items()))
        except TypeError as error:
            raise TypeError(f"settings[{k}] must be recognizable in a store, but {error}") from None
        if positions.setdefault(key, k) != k:
            raise ValueError(
                f"settings must all differ for a store to tell them apart, but {positions[key]} and {k} are "
                "the same: give repeated runs a seed"
            )
    return list(positions)


def _describe(value: Any) -> Any:
    """A setting's value for a person to read. The key, not this, identifies the run."""
    try:
        if not isinstance(value, np.ndarray | torch.Tensor):
            return encoding.encode(value.item() if isinstance(value, np.generic) else value)
    except TypeError:
        pass
    return f"{value!r:.200}"


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
