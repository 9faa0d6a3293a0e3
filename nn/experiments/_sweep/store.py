"""A folder of finished runs: one JSON file each, which says by itself what made it."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import platform
import tempfile
import uuid
import warnings
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from nn.experiments._sweep import encoding, format1, settings, workers
from nn.experiments._sweep.digester import Digester
from nn.experiments._sweep.fingerprint import Fingerprint, home_of
from nn.experiments._sweep.settings import Setting
from nn.experiments._sweep.tasks import Guard, Outcome

FORMAT, VERSION = "statmech-nn sweep", 2
_DIGITS = 16
"""How much of each of the function's digests a record keeps."""

Record = dict[str, Any]


class Store:
    """The saved results of `run` for `wanted`, the settings, which are addressed by their position."""

    def __init__(self, folder: Path, run: Callable[..., Any], wanted: Sequence[Setting]) -> None:
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(f"store must be a folder, got the file {folder}")
        self.folder, self.run, self.wanted = folder, run, wanted
        home = home_of(run)
        self.setting_prints = settings.fingerprints(wanted, home)
        self.keys = settings.keys(self.setting_prints)
        self.fingerprint = Fingerprint(run, Digester(False, home), self.setting_prints)
        self.fingerprint.add_entries()
        self.digests = _short(self.fingerprint.digests | self.fingerprint.whole_modules)
        self.descriptions: dict[int, dict[str, Any]] = {}

    def load(self, accept_changes: bool) -> dict[int, Any]:
        """The results that the folder holds. It raises if another function made any of them."""
        records = self._records()
        logs = {name for record in records.values() for name in record["function"]["written_to"]}
        for record in records.values() if not accept_changes else ():
            if changed := self._changes(record, logs):
                function = record["function"]
                raise ValueError(
                    f"store must hold runs of this function, but {self._path(record['key'])} was made by a "
                    f"different one ({function['name']}, Python {function['python']}). They differ in "
                    f"{', '.join(changed):.200}. Use another folder, or pass accept_changes=True if the "
                    "saved results are still right."
                )
        return {k: encoding.decode(record["result"]) for k, record in records.items()}

    def prepare(self, pending: Mapping[int, Setting], accept_changes: bool) -> dict[int, Guard]:
        """The guard of each run. If the folder cannot be written, it fails now and not after a run."""
        self.folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.folder).close()
        for k, setting in pending.items():
            self.descriptions[k] = {name: settings.describe(value) for name, value in setting.items()}
        code, for_run = workers.code_of(self.fingerprint), workers.expect(self.fingerprint, accept_changes)
        prints = [self.fingerprint, *self.setting_prints]
        read = [*self.fingerprint.values.values(), *(p.values[name] for p in prints for name in p.variables)]
        return {
            k: Guard(code, for_run, workers.expect(self.setting_prints[k], False), isolation)
            for k, isolation in settings.isolate(pending, read).items()
        }

    def save(self, index: int, outcome: Outcome) -> Any:
        """Write one result, whole or not at all, and return it as a later sweep will read it."""
        record: Record = {
            "format": FORMAT,
            "version": VERSION,
            "key": self.keys[index],
            "setting": self.descriptions[index],
            "function": self._function(outcome.differing),
            "result": encoding.encode(outcome.result),
        }
        record["checksum"] = _checksum(record)
        result = encoding.decode(record["result"])
        partial = self.folder / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("w", encoding="ascii") as file:
                file.write(json.dumps(record, allow_nan=False))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path(self.keys[index]))
        finally:
            partial.unlink(missing_ok=True)
        return result

    def _function(self, differing: Mapping[str, str]) -> dict[str, Any]:
        self.fingerprint.look_for_writes()
        entries, written_to = self.fingerprint.entries, self.fingerprint.written_to
        digests = {k: v for k, v in self.digests.items() if k not in entries or entries[k] in written_to}
        return {
            "name": getattr(self.run, "__qualname__", type(self.run).__name__),
            "python": platform.python_version(),
            "digests": digests | _short(differing),
            "written_to": sorted(written_to),
        }

    def _changes(self, record: Record, logs: set[str]) -> list[str]:
        """What differs between `run` and the function that made `record`, by the rule of its format."""
        saved, digests = record["function"]["digests"], self.digests
        if record["version"] == 1:
            if format1.made_by(self.run, record["function"]):
                return []
            digests = self._format1_digests
            # Format 1 names a variable by the path to it, where later records may have found a log.
            ends = tuple(f".{name.removeprefix('run.')}" for name in logs)
            logs = logs | {name for name in saved if name.endswith(ends)}
        # Entries of a dict and loaded modules come and go. Any other new name comes with a changed digest.
        shared = (saved.keys() & digests.keys()) - logs | {"run"}
        return sorted(name for name in shared if saved.get(name) != digests[name])

    @functools.cached_property
    def _format1_digests(self) -> dict[str, str]:
        return format1.digests(self.run)

    def _records(self) -> dict[int, Record]:
        others = set(self.folder.glob("run-*.json")) - set(map(self._path, self.keys))
        has_old = any(map(_may_be_format1, filter(Path.is_file, others)))  # their keys can take a while
        records = {}
        for k, key in enumerate(self.keys):
            record = self._read(key)
            if record is None and has_old and (old_key := format1.key(self.wanted[k])) not in (key, None):
                record = self._read(old_key, versions=[1])
            if record is not None:
                records[k] = record
        return records

    def _path(self, key: str) -> Path:
        return self.folder / f"run-{key[:20]}.json"

    def _read(self, key: str, versions: Container[int] = (1, VERSION)) -> Record | None:
        path = self._path(key)
        try:
            record = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict) and record.get("format") == FORMAT:
            version = record.get("version")
            if isinstance(version, int) and version > VERSION:
                raise ValueError(
                    f"{path} has format version {version}, and this statmech-nn reads up to {VERSION}: "
                    "upgrade statmech-nn, or use another folder as the store"
                )
            if record.pop("checksum", None) == _checksum(record) and record["key"] == key:
                return record if version in versions else None
        warnings.warn(f"{path} is damaged or was edited, so its setting runs again", RuntimeWarning, 5)
        return None


def _may_be_format1(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"version": 2' not in file.read(100)


def _short(digests: Mapping[str, str]) -> dict[str, str]:
    return {name: digest[:_DIGITS] for name, digest in digests.items()}


def _checksum(record: Record) -> str:
    text = json.dumps(record, sort_keys=True)
    if record.get("version") != 1:  # the order of a result's keys is part of it
        text += json.dumps(record.get("result"))
    return hashlib.sha256(text.encode()).hexdigest()
