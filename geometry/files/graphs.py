"""Distances between named nodes, from a square table or a list of edges."""

import numpy as np

from ..errors import InputError
from .faults import PathLike, naming, reading
from .grid import MAX_TITLE_ROWS, Grid, fold, is_number, read_text, split_grid
from .spelling import refuse_respelt
from .tables import read_table, unguarded

_ENDS = (("from", "to"), ("source", "target"))
_LENGTHS = ("distance", "length")
_NAMES = (*_ENDS[0], *_ENDS[1], *_LENGTHS)
_UNKNOWN, _APART = ("", "na", "nan", "n/a", "#n/a"), ("inf", "infinity")


def read_distances(path: PathLike, most: int) -> tuple[list[str], np.ndarray]:
    """The names of at most so many nodes, and their square matrix, with NaN where there is no distance."""
    with reading(path) as file:
        grid = split_grid(read_text(file), _NAMES)
        headers = [{fold(cell.removeprefix("#")) for cell in row} for row in grid.rows[:MAX_TITLE_ROWS]]
        ends = next((ends for ends in _ENDS if any(header >= set(ends) for header in headers)), None)
        if ends is None:
            return _square(grid)
    table = read_table(path, expect=_NAMES)
    lengths = table.numbers(next((name for name in _LENGTHS if name in table), _LENGTHS[0]))
    pairs = list(zip(*map(table.text, ends), strict=True))
    names = [name for pair in pairs for name in pair]
    with naming(path):
        refuse_respelt(names, np.repeat(table.lines, 2))
    numbers = {name: k for k, name in enumerate(dict.fromkeys(names))}
    if not numbers:
        raise InputError(f"{path}: there are no edges under the header")
    if len(numbers) > most:
        raise InputError(f"{path}: at most {most} nodes can be placed, not {len(numbers)}")
    matrix = np.full((len(numbers),) * 2, np.nan)
    for (start, end), length, line in zip(pairs, lengths, table.lines, strict=True):
        if not (start and end):
            raise InputError(f"{path}: line {line}: a node has no name")
        earlier = matrix[numbers[start], numbers[end]]
        if earlier != length and not np.isnan(earlier):
            raise InputError(f"{path}: line {line}: the edge from {start} to {end} is given a second length")
        matrix[numbers[start], numbers[end]] = length
    return list(numbers), matrix


def _square(grid: Grid) -> tuple[list[str], np.ndarray]:
    """The zeros of the diagonal show where the matrix lies, even if the names are numbers too."""
    grid.drop_summaries()
    kept = [k for k, row in enumerate(grid.rows) if not row[0].startswith("# ")]
    rows, lines = [grid.rows[k] for k in kept], [grid.lines[k] for k in kept]
    for top in range(min(MAX_TITLE_ROWS, len(rows) - 1)):
        for left in (0, 1):
            body, count = [row[left:] for row in rows[top:]], len(rows) - top
            diagonal = [row[k] if k < len(row) else "" for k, row in enumerate(body)]
            if max(map(len, body)) != count or not all(map(_is_zero, diagonal)):
                continue
            above = rows[top - 1][-count:] if top and len(rows[top - 1]) >= count else []
            beside = [row[0] for row in rows[top:] if left and row[0]]
            if above and beside and above != beside and all(map(is_number, above + beside)):
                continue  # these are the first node's distances, and its own is not zero
            names = list(map(unguarded, beside or above or map(str, range(count))))
            if len(set(names)) < count:
                raise InputError("every node needs a name of its own")
            numbers = Grid(body, lines[top:], grid.separator)
            return names, np.array([_row(numbers, k, count) for k in range(count)])
    raise InputError(
        "expected a square table with zeros on its diagonal, or the columns from, to and distance; "
        f"it has {len(rows)} rows of up to {max(map(len, rows), default=0)} cells"
    )


def _is_zero(cell: str) -> bool:
    return is_number(cell) and not cell.lower().partition("e")[0].strip("+-0.,")


def _row(grid: Grid, row: int, count: int) -> np.ndarray:
    cells = [cell.lower() for cell in grid.rows[row]] + [""] * (count - len(grid.rows[row]))
    plain = ["" if cell in _UNKNOWN + _APART else cell for cell in cells]
    return np.where(np.isin(cells, _APART), np.inf, grid.numbers(plain, [grid.lines[row]] * count))
