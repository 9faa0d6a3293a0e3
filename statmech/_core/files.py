"""Writing results so that a failure leaves every existing file whole."""

from __future__ import annotations

import csv
import io
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

PathLike = str | os.PathLike[str]


def csv_bytes(columns: Mapping[str, Any]) -> bytes:
    """A header and a row per entry. Each number has the digits that restore it exactly."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*(np.ravel(column).tolist() for column in columns.values()), strict=True))
    return text.getvalue().encode()


def write_all(contents: Mapping[PathLike, bytes]) -> None:
    """Write drafts beside the files, and only once all are complete move them into place."""
    drafts: dict[Path, Path] = {}
    try:
        for name, data in contents.items():
            path = Path(name).expanduser()
            try:
                if path.exists() and not path.is_file():  # a pipe takes the data, and a folder raises
                    path.write_bytes(data)
                    continue
                path = path.resolve()
                draft = drafts[path] = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
                draft.write_bytes(data)
                if path.exists():
                    path.open("ab").close()  # replacing would get round a file's write protection
                    shutil.copymode(path, draft)
            except OSError as error:
                raise type(error)(error.errno, error.strerror, os.fspath(name)) from None
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
