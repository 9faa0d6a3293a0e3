"""Writing results so that a failure leaves every existing file whole."""

from __future__ import annotations

import csv
import io
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

PathLike = str | os.PathLike[str]


def csv_bytes(columns: Mapping[str, Any]) -> bytes:
    """A header and a row per entry. Each number has the digits that restore it exactly."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*(np.ravel(column).tolist() for column in columns.values()), strict=True))
    return text.getvalue().encode()


def descriptor(path: Path) -> int | None:
    """The open file that `path` names, as /dev/stdout and /dev/fd/3 do, if it names one."""
    for number in (1, 2, *([int(path.name)] if path.name.isdecimal() else [])):
        with suppress(OSError, OverflowError):
            if os.path.samestat(path.stat(), os.fstat(number)):
                return number
    return None


def write_all(contents: Mapping[PathLike, bytes]) -> None:
    """Write drafts beside the files, and only once all are complete move them into place.

    A pipe, a device or a file that is open as standard output is never replaced: it takes the data as it is,
    and last, so that a reader who stops early costs no file.
    """
    drafts: dict[Path, Path] = {}
    streams: dict[PathLike, BinaryIO] = {}
    with ExitStack() as cleanup:
        for name, data in contents.items():
            path = Path(name).expanduser()
            with _errors_naming(name):
                if (number := descriptor(path)) or (path.exists() and not path.is_file()):
                    streams[name] = cleanup.enter_context(open(number or path, "wb", closefd=not number))
                    continue
                path = path.resolve()
                draft = drafts[path] = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
                cleanup.callback(_discard, draft)
                draft.write_bytes(data)
                if path.exists():
                    path.open("ab").close()  # replacing would get round a file's write protection
                    shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)
        for name, stream in streams.items():
            sys.stdout.flush()
            with _errors_naming(name), stream:
                stream.write(contents[name])


def _discard(draft: Path) -> None:
    if draft.exists():
        draft.unlink()


@contextmanager
def _errors_naming(name: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(name)) from None
