"""The limits on size, and errors that name their file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from .atomic import atomic_path

PathLike = str | os.PathLike[str]

MAX_BYTES = 2**30  # of a file, and of what it unpacks to
MAX_TABLE_BYTES = 2**27  # cells are Python strings, which take twenty times the room
MAX_TABLE_LINES = 2**22
MAX_LINE_LENGTH = 2**20
MAX_PIXELS = 2**27

WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")


def check_limit(count: int, limit: int, what: str, advice: str = "") -> None:
    if count > limit:
        raise InputError(f"too large: {count:,} {what}, and the limit is {limit:,}{advice and '. ' + advice}")


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name before the cause of any fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{path}: too large for the memory that is free") from None


@contextmanager
def reading(path: PathLike, limit: int = MAX_BYTES) -> Iterator[Path]:
    """Check that a file is worth opening, and name it in any fault."""
    with naming(path):
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a file")
        if Path(path).suffix.lower() in WORKBOOKS:
            raise InputError("a workbook cannot be read: save it as CSV")
        if status.st_size == 0:
            raise InputError("the file is empty")
        check_limit(status.st_size, limit, "bytes")
        yield Path(path)


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """An atomic write, in which a full disk or a locked folder is something for the user to put right."""
    try:
        with atomic_path(path) as temporary:
            yield temporary
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


@contextmanager
def decoding(form: str) -> Iterator[None]:
    """Blame the file for whatever another library's decoder raises: they promise no particular type."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"truncated, damaged or not {form} ({cause})") from None
