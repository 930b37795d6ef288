"""Numbers in text, which NumPy parses."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..errors import InputError
from .elements import Ragged
from .faults import MAX_LINE_LENGTH

_PART = re.compile(rb"(?s).{0,1000000}\S*")
_PIECE = 2**18  # characters that fit the processor's cache: to copy a whole file takes as long as to parse it


def parse_numbers(text: bytes, what: str) -> np.ndarray:
    """Numbers between blanks, as float64, which holds any index exactly."""
    try:
        # In parts, since a word takes six times the room of its number.
        return np.concatenate([np.array(part[0].split(), dtype=float) for part in _PART.finditer(text)])
    except ValueError as error:
        raise InputError(
            f"one of the {what} is not a number: {str(error).partition(': b')[2][:40]}"
        ) from None


def parse_rows(lines: Sequence[bytes], what: str, at_least: int, dtype: type = float) -> Ragged:
    """A row of numbers from each line. They are of `dtype` if the rows are regular, and floats otherwise."""
    if lines and lines[0].strip():
        with suppress(ValueError):  # NumPy's parser is several times quicker, but takes only equal rows.
            table: np.ndarray = np.loadtxt(lines, dtype, comments=None, ndmin=2, encoding="latin-1")
            if len(table) == len(lines) and table.shape[1] >= at_least:
                return Ragged(table.ravel(), np.full(len(table), table.shape[1]))
    sizes = np.fromiter(map(len, map(bytes.split, lines)), np.int64, len(lines))
    if (sizes < at_least).any():
        line = lines[int(sizes.argmin())].strip().decode("latin-1")[:40]
        raise InputError(
            f"truncated or damaged: one of the {what} has fewer than {at_least} numbers: {line!r}"
        )
    return Ragged(parse_numbers(b" ".join(lines), what), sizes)


def parse_statements(text: bytes, keyword: bytes, what: str, at_least: int, dtype: type = float) -> Ragged:
    """The numbers of each line that starts with the keyword, in a text that starts and ends with a line end.

    Whole numbers may be followed by others after slashes, as OBJ's corners are. Those are left out.
    """
    lines = _arguments(text, keyword)
    if dtype is int and b"/" in text and lines:
        lines = re.sub(rb"/\S*", b"", b"\n".join(lines)).split(b"\n")
    return parse_rows(lines, what, at_least, dtype)


def parse_corners(text: bytes, keyword: bytes, what: str) -> np.ndarray:
    """N×3 from such statements, where most are repeats, as the corners of a soup of triangles are."""
    distinct: dict[bytes, int] = {}
    places = [distinct.setdefault(line, len(distinct)) for line in _arguments(text, keyword)]
    return parse_rows(list(distinct), what, 3).columns(3)[places]


def _arguments(text: bytes, keyword: bytes) -> list[bytes]:
    return re.findall(rb"\n[ \t]*" + keyword + rb"([ \t].*|(?=\n))", text)


def _pieces(text: str, start: int) -> Iterator[str]:
    """Runs of whole lines. Only ASCII, or NumPy would split at the no-break space between thousands."""
    while start < len(text):
        end = text.find("\n", start + _PIECE) + 1 or len(text)
        if end - start > MAX_LINE_LENGTH or not (piece := text[start:end]).isascii():
            raise ValueError("not a plain table")
        yield piece
        start = end


def parse_table(text: str, start: int, separator: str | None) -> np.ndarray | None:
    """N×K numbers from `start` on, or None unless there is nothing else but blank lines."""
    with suppress(ValueError):
        pieces = (piece.split("\n") for piece in _pieces(text, start) if not piece.isspace())
        table = np.concatenate(
            [np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2) for lines in pieces]
        )
        return table if np.isfinite(table).all() else None
    return None
