"""Landmarks in TPS files, and in 3D Slicer's FCSV and markups JSON."""

import json
import math
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from ..errors import BadFiles, InputError
from ..files import is_stray
from ..files.faults import MAX_TABLE_BYTES, check_limit, decoding, naming, reading
from ..files.grid import decode, is_number, split_grid
from ..folders import files_under
from .long_tables import wide_names
from .sheet import MISSING, Column, Faults, Sheet

SUFFIXES = (".tps", ".fcsv", ".json")
_MILLIMETRES = {"mm": 1.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "nm": 1e-6, "cm": 10.0, "m": 1e3}


@dataclass
class _Specimen:
    name: str
    place: str
    points: np.ndarray
    labels: list[str] = field(default_factory=list)
    frame: str = ""  # LPS or RAS
    scaled: bool = True
    image: str = ""
    extras: bool = False  # curves or outlines


@dataclass
class Specimens:
    """
    Attributes:
        sheet: The columns `specimen`, perhaps `image`, and those in `coordinates`.
        unscaled: The rows that are in pixels although others are not.
    """

    sheet: Sheet
    coordinates: list[str]
    faults: Faults
    unscaled: list[int]
    notes: list[str]


def holds_specimens(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (*SUFFIXES, ".zip")


def bare(name: str) -> str:
    """A file's name without its folders and its format."""
    return re.sub(r"(?i)^.*[/\\]|(\.mrk)?\.(json|fcsv|tps|jpe?g|png|tiff?|bmp|ply)$", "", name)


def read_specimens(paths: Sequence[Path]) -> Specimens:
    """From files, folders and zip archives of them."""
    source = paths[0] if len(paths) == 1 else paths[0].parent
    found: list[_Specimen] = []
    failures = {}
    for name, data in (file for path in paths for file in _files(path)):
        try:
            read = {".tps": _tps, ".fcsv": _fcsv, ".json": _markups}[Path(name).suffix.lower()]
            found += read(name, decode(data))
        except InputError as error:
            failures[name] = str(error)
    if failures:
        raise BadFiles(failures)
    if not found:
        raise InputError(f"{source}: there are no landmarks in TPS, FCSV or Slicer's JSON in it")
    with naming(source):
        notes = _one_frame(found) + _one_order(found)
    shape = Counter(specimen.points.shape for specimen in found).most_common(1)[0][0]
    if shape[0] < 3:
        raise InputError(f"{source}: a shape needs 3 landmarks, and there are {shape[0]}")
    faults = {
        row: "it has {} landmarks in {}D, where most have {} in {}D".format(*specimen.points.shape, *shape)
        for row, specimen in enumerate(found)
        if specimen.points.shape != shape
    }
    points = np.stack([np.full(shape, np.nan) if k in faults else s.points for k, s in enumerate(found)])
    names = wide_names([str(k + 1) for k in range(shape[0])], list("xyz"[: shape[1]]))
    texts = {"specimen": [s.name for s in found], "image": [s.image for s in found]}
    columns = [Column.of_text(n, c, source) for n, c in texts.items() if any(c)]
    columns += [
        Column.of_numbers(n, v, source) for n, v in zip(names, points.reshape(len(found), -1).T, strict=True)
    ]
    unscaled = [row for row, specimen in enumerate(found) if not specimen.scaled]
    if any(specimen.extras for specimen in found):
        notes.append("The points of curves and outlines are not landmarks, and are not used.")
    sheet = Sheet(source, columns, [specimen.place for specimen in found], ("specimen",))
    return Specimens(sheet, names, faults, unscaled if len(unscaled) < len(found) else [], notes)


def _files(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        names = sorted(filter(_is_wanted, (file.relative_to(path).as_posix() for file in files_under(path))))
        yield from filter(_holds_landmarks, ((name, _content(path / name)) for name in names))
    elif path.suffix.lower() == ".zip":
        yield from filter(_holds_landmarks, _unzipped(path))
    else:
        yield path.name, _content(path)


def _is_wanted(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not any(map(is_stray, PurePosixPath(name).parts))


def _holds_landmarks(file: tuple[str, bytes]) -> bool:
    """Other JSON, such as the summary of an earlier fit, is no specimen."""
    name = file[0].lower()
    return not name.endswith(".json") or ".mrk" in name or bool(re.search(rb'"markups"\s*:', file[1]))


def _content(path: Path) -> bytes:
    with reading(path, MAX_TABLE_BYTES):
        return path.read_bytes()


def _unzipped(path: Path) -> list[tuple[str, bytes]]:
    with reading(path), decoding("a zip archive"), zipfile.ZipFile(path) as archive:
        sizes = {name: archive.getinfo(name).file_size for name in filter(_is_wanted, archive.namelist())}
        check_limit(sum(sizes.values()), MAX_TABLE_BYTES, "bytes once unpacked")
        # With a size, no more is unpacked than the archive declares.
        return [(name, archive.open(name).read(sizes[name] + 1)) for name in sorted(sizes)]


def _number(cell: str, line: int) -> float:
    if cell.strip().lower() in MISSING:
        return math.nan
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?", cell.strip()):
        raise InputError(f"line {line}: {cell[:40]!r} is not a number")
    return float(cell.replace(",", "."))


def _tps(file: str, text: str) -> list[_Specimen]:
    records: list[tuple[int, dict[str, str], list[list[float]]]] = []
    key = ""
    for line, content in enumerate(text.splitlines(), 1):
        if match := re.match(r"\s*(\w+)\s*=(.*)", content):
            key = match[1].lower().replace("lm3", "lm")
            if key == "lm":
                records.append((line, {}, []))
            if records:
                records[-1][1][key] = match[2].strip()
        elif key == "lm" and content.strip():
            cells = re.split(r",?\s+" if content.split()[1:] else ",", content.strip())
            records[-1][2].append([_number(cell, line) for cell in cells])
            if len(cells) not in (2, 3) or len(cells) != len(records[-1][2][0]):
                raise InputError(
                    f"line {line} has {len(cells)} coordinates, unlike a landmark of this specimen"
                )
    if not records:
        raise InputError("no line starts with LM=, as a specimen of a TPS file does")
    found: list[_Specimen] = []
    for line, keys, rows in records:
        count, *title = keys["lm"].split(maxsplit=1) or [""]
        if count != str(len(rows)):
            raise InputError(f"line {line} announces {count or 'no'} landmarks, but {len(rows)} follow")
        name = keys.get("id") or "".join(title) or bare(keys.get("image", ""))
        name = name or (str(len(found) + 1) if records[1:] else bare(file))
        points = np.array(rows) if rows else np.zeros((0, 2))
        extras = any(keys.get(key, "0") != "0" for key in ("curves", "outlines"))
        place = f"{name}, from line {line} of {file}"
        found.append(_Specimen(name, place, points, image=keys.get("image", ""), extras=extras))
    # tpsDig writes −1 −1 for a landmark that was skipped. Among pixels, it can be nothing else.
    skipped = [(specimen.points == -1).all(1) for specimen in found]
    rest = np.concatenate([s.points[~gaps].ravel() for s, gaps in zip(found, skipped, strict=True)])
    pixels = not (rest < 0).any() and (rest > 20).sum() > len(rest) / 2
    for specimen, gaps, (line, keys, _) in zip(found, skipped, records, strict=True):
        specimen.points[gaps & pixels] = np.nan
        scale = _number(keys.get("scale", ""), line)
        specimen.scaled = scale > 0
        specimen.points *= scale if specimen.scaled else 1
    return found


def _fcsv(file: str, text: str) -> list[_Specimen]:
    head = dict(re.findall(r'(?m)^"?#\s*(\w+)\s*=\s*(\w*)', text.upper()))
    frame = head.get("COORDINATESYSTEM", "")
    frame = {"0": "RAS", "1": "LPS"}.get(frame, frame)
    grid = split_grid(text, expect=("x", "y", "z"))
    grid.drop_summaries()
    rows = [(line, row) for line, row in zip(grid.lines, grid.rows, strict=True) if row[0][:1] != "#"]
    if rows and _is_units(rows[0][1]):
        del rows[0]
    # Eleven columns come before the label, which may be blank.
    width = min(max([4, *(len(cells) for _, cells in rows)]), 11)
    if short := [line for line, cells in rows if len(cells) < width]:
        raise InputError(f"line {short[0]} is cut short, or does not hold a name, x, y and z")
    points = np.array([[_number(cell, line) for cell in cells[1:4]] for line, cells in rows]).reshape(-1, 3)
    # Slicer 5 adds the position's status after the fourteen columns that it names; 2 is "defined".
    points[[len(cells) > 14 and cells[14] in ("0", "1", "3") for _, cells in rows]] = np.nan
    labels = [cells[11] if len(cells) > 11 else cells[0] for _, cells in rows]
    return [_Specimen(bare(file), file, points, labels, frame)]


def _is_units(cells: list[str]) -> bool:
    """A landmark that was never placed still has a name. Any unit but Slicer's own is left to be refused."""
    units = {cell.strip("()[]").lower() for cell in cells[1:4]}
    return cells[0] in ("", "-") and not any(map(is_number, cells)) and units <= {"", "-", "mm"}


def _markups(file: str, text: str) -> list[_Specimen]:
    with decoding("Slicer's markups JSON"):
        markups = json.loads(text)["markups"]
        lists = [markup for markup in markups if markup.get("type") == "Fiducial"] or markups
        if len(lists) != 1:
            raise InputError(
                f"it holds {len(lists)} lists of points. Save each specimen in a file of its own"
            )
        marks, unit = lists[0].get("controlPoints", []), lists[0].get("coordinateUnits", "mm")
        unit = unit if isinstance(unit, str) else unit[0]
        if unit not in _MILLIMETRES:
            raise InputError(f"its unit {unit!r} is not one of {', '.join(_MILLIMETRES)}")
        states = [str(mark.get("positionStatus", "defined")).strip().lower() for mark in marks]
        if unknown := set(states) - {"defined", "undefined", "preview", "missing"}:
            raise InputError(f"{unknown.pop()[:40]!r} is not a positionStatus")
        points = np.array([mark.get("position") or [math.nan] * 3 for mark in marks], float).reshape(
            len(marks), 3
        )
        points[[state != "defined" for state in states]] = np.nan
        labels, frame = (
            [str(mark.get("label", "")) for mark in marks],
            lists[0].get("coordinateSystem", "LPS"),
        )
        return [_Specimen(bare(file), file, points * _MILLIMETRES[unit], labels, frame.upper())]


def _one_frame(found: list[_Specimen]) -> list[str]:
    frames = {specimen.frame for specimen in found}
    for specimen in found:
        if specimen.frame not in ("LPS", "RAS") and frames != {""}:
            raise InputError(f"{specimen.place} does not say whether its coordinates are in LPS or in RAS")
    if len(frames) == 1:
        return [f"The coordinates are in {frame}." for frame in frames if frame]
    turned = [specimen for specimen in found if specimen.frame == "RAS"]
    for specimen in turned:
        specimen.points[:, :2] *= -1
    return [f"The coordinates are in LPS, to which {len(turned)} of {len(found)} files were turned from RAS."]


def _one_order(found: list[_Specimen]) -> list[str]:
    """Landmarks correspond by their position in the file, unless the same labels come in another order."""
    usual = list(Counter(tuple(specimen.labels) for specimen in found).most_common(1)[0][0])
    moved = [
        s for s in found if s.labels != usual and sorted(s.labels) == sorted(set(usual)) == sorted(usual)
    ]
    for specimen in moved:
        specimen.points = specimen.points[[specimen.labels.index(label) for label in usual]]
    return [
        f"The landmarks of {specimen.place} were put in the others' order by their labels."
        for specimen in moved
    ]
