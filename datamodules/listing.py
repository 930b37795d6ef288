"""Which files of a user's folder are the cases, and what is known of each."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from ..geometry import InputError, read_table
from ..geometry.files import Table
from ..geometry.files.faults import WORKBOOKS
from ..geometry.files.formats import without_format
from ..geometry.files.grid import fold, is_number
from ..geometry.folders import is_label_table, no_shapes, shape_files, table_name
from .cohort import Targets, TaskName
from .labels import SPLITS, Conventions, read_targets, split_name

_IDENTIFIES = re.compile(r"(?i)id\b|name|file|specimen|subject|sample|case|run")


@dataclass
class Listing:
    """The cases of a folder, before any shape is opened. `faults` waits to be reported with the shapes'."""

    paths: list[Path]
    targets: Targets | None = None
    groups: list[str] | None = None
    splits: list[str] | None = None
    faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def list_folder(
    root: Path,
    columns: list[str],
    task: TaskName | None,
    conventions: Conventions = (None, None, None),
    group: str | None = None,
) -> Listing:
    """From the folder's `labels.csv`; failing that from its subfolders, one for each class."""
    if root.is_file():
        raise InputError(
            f"{root}: it is a file, and a folder is needed. "
            "From a sheet of many shapes, `shapezoo split` makes one"
        )
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    tables = [path for path in sorted(root.iterdir()) if is_label_table(path)]
    if len(tables) > 1:
        raise InputError(
            f"{root}: there is more than one table of labels: {', '.join(t.name for t in tables)}"
        )
    files = shape_files(root)
    if not files:
        raise no_shapes(root)
    if tables:
        return from_table(root, tables[0], files, columns, task, conventions, group)
    if task != "deform":
        refuse_workbooks(root, ["labels"])
    if group:
        raise InputError(f"{root}: there is no labels.csv, with the columns file and {group}")
    return _from_subfolders(root, files, columns, task)


def refuse_workbooks(root: Path, names: Sequence[str]) -> None:
    """Overlooked, such a table would leave a model to learn something else without a word."""
    for path in sorted(root.iterdir()):
        if table_name(path) in names and path.suffix.lower() in WORKBOOKS:
            raise InputError(
                f"{path}: a workbook cannot be read. Save it as {table_name(path)}.csv beside it"
            )


def _from_subfolders(root: Path, files: list[Path], columns: list[str], task: TaskName | None) -> Listing:
    folders = {path: path.relative_to(root).parts[:-1] for path in files}
    splits: dict[Path, str] = {}
    for level in (0, 1):  # both train/oak/1.ply and oak/train/1.ply are common
        names = {path: parts[level].lower() for path, parts in folders.items() if len(parts) > level}
        if 2 * sum(name in SPLITS for name in names.values()) > len(folders):
            splits = {path: SPLITS[name] for path, name in names.items() if name in SPLITS}
            folders = {path: folders[path][:level] + folders[path][level + 1 :] for path in splits}
            break
    classes = {path: parts[0] for path, parts in folders.items() if parts}
    if task == "deform" or (task is None and not classes and columns == ["label"]):
        paths, targets = list(folders), Targets.none(len(folders))
    elif task in ("regress", "manifold") or not classes or columns != ["label"]:
        raise InputError(
            f"{root}: there is no labels.csv, with the columns file and {', '.join(columns)}. "
            "The table of labels must have that name"
        )
    else:
        paths, targets = list(classes), Targets.classes(list(classes.values()))
    notes = _left_out(len(files) - len(paths), "outside the folders of the classes or of the split")
    return Listing(paths, targets, splits=[splits[path] for path in paths] if splits else None, notes=notes)


def from_table(
    root: Path,
    path: Path,
    files: list[Path],
    columns: list[str],
    task: TaskName | None,
    conventions: Conventions = (None, None, None),
    group: str | None = None,
) -> Listing:
    table = read_table(path, expect=["file", *columns, group or "group", "split"])
    key = file_column(table, map(str, files), columns)
    names = spelled_out(table.text(key), [os.path.relpath(file, root) for file in files])
    if columns == ["label"] and task != "deform" and "label" not in table:
        raise InputError(
            f"{path}: no column is named 'label'; the columns are {table.columns}. "
            "Choose one with --data.target"
        )
    labels = [table.text(column) for column in ([] if task == "deform" else columns)]
    splits = table.text("split") if "split" in table and any(table.text("split")) else None
    listing, finder = Listing([], splits=None if splits is None else []), Finder(root, files)
    rows: dict[Path, int] = {}
    for row, (name, line) in enumerate(zip(names, table.lines, strict=True)):
        if not all(column[row] for column in labels):
            continue
        try:
            file = finder.find(name)
            if file in rows:
                raise InputError(f"it is listed again, after line {table.lines[rows[file]]}")
            if splits is not None and listing.splits is not None:
                listing.splits.append(split_name(splits[row]))
            rows[file] = row
        except InputError as error:
            listing.faults[f"{name or 'no name'} ({path.name}, line {line})"] = str(error)

    listing.paths = list(rows)
    listing.notes = _left_out(len(set(files) - set(rows)), f"with no label in {path.name}")
    listing.notes += key_note(key)
    if group or "group" in table:
        listing.groups = list(map(folded, table.names(group or "group", list(rows.values()))))
    try:
        if not rows:
            raise InputError("no row has both a file and a label")
        kept = list(rows.values())
        listing.targets = (
            read_targets(table, columns, kept, task, conventions) if labels else Targets.none(len(rows))
        )
        listing.notes += _lookalikes(listing.targets)
    except InputError as error:
        listing.faults[str(path)] = str(error).removeprefix(f"{path}: ")
    return listing


def file_column(table: Table, files: Iterable[str], taken: Iterable[str] = ()) -> str:
    """`file`, or else the one column not `taken` whose cells name these files."""
    if "file" in table:
        return "file"
    files, skipped = list(files), {"", *map(fold, taken)}
    columns = {
        name: tuple(map(_stem, table.text(name)))
        for name in table.columns
        if fold(name) not in skipped and table.columns.count(name) == 1
    }

    def among(known: Set[str], count: int) -> dict[tuple[str, ...], str]:
        found: dict[tuple[str, ...], str] = {}
        for name, cells in columns.items():
            # Numbers can agree by chance, so their header must call them names.
            named = _IDENTIFIES.search(name) or not all(map(is_number, filter(None, cells)))
            if named and 2 * len(known & set(cells)) > min(count, len(cells)):
                found.setdefault(cells, name)
        return found

    stems = set(map(_stem, files))
    found = among(stems, len(stems)) or among(stems | _short_names(files).keys(), len(files))
    if len(found) != 1:
        choice = " or ".join(map(repr, found.values())) or "the one that names the files"
        raise InputError(
            f"{table.path}: no column is named 'file'; the columns are {table.columns}. "
            f"Rename {choice} to `file`"
        )
    return found.popitem()[1]


def spelled_out(cells: list[str], files: list[str]) -> list[str]:
    """With the file in place of each short name, unless another cell names that file in full."""
    stems, typed = set(map(_stem, files)), set(map(_stem, cells))
    if typed <= stems:
        return cells
    free = {
        short: file
        for short, file in _short_names(files).items()
        if short not in stems and _stem(file) not in typed
    }
    return [free.get(folded(cell), cell) for cell in cells]


def _short_names(files: list[str]) -> dict[str, str]:
    """Files by what else a table may call them: a folder that holds no other, as in run_7/result.vtu, or the
    name without an ending that all share, as in sub-07_seg.nii. A spreadsheet also turns 007 into 7."""
    tail = os.path.commonprefix([_stem(file)[::-1] for file in files])[::-1]  # noqa: RUF071
    endings = ["", *(tail[at.start() :] for at in re.finditer("[-_ ]", tail))]
    meanings = defaultdict(set)
    for file in files:
        for name in (*re.split(r"[/\\]", folded(file))[:-1], *map(_stem(file).removesuffix, endings)):
            for short in (name, re.sub(r"^0+(?=\d+$)", "", name)):
                meanings[short].add(file)
    return {short: found.pop() for short, found in meanings.items() if short and len(found) == 1}


def _stem(name: str) -> str:
    return without_format(folded(name).replace("\\", "/").rpartition("/")[2])


def key_note(key: str) -> list[str]:
    return [] if key == "file" else [f"The column `{key}` names the files."]


class Finder:
    """From a name as typed in a table to the one file that it can mean."""

    def __init__(self, root: Path, files: list[Path]) -> None:
        self.root = root
        self.loosely: defaultdict[str, set[Path]] = defaultdict(set)
        for path in files:
            for name in (path.relative_to(root).as_posix(), path.name):
                for short in (name, name.rpartition(".")[0], without_format(name)):
                    self.loosely[folded(short)].add(path)

    def find(self, name: str) -> Path:
        name = name.replace("\\", "/")
        if os.path.isfile(self.root / name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            return self.root / name
        found = sorted(self.loosely[folded(name)])
        if len(found) > 1:
            raise InputError(f"it could mean {' or '.join(str(p.relative_to(self.root)) for p in found)}")
        if not found:
            raise InputError("a label without a file: no such file is in the folder")
        return found[0]


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _lookalikes(targets: Targets) -> list[str]:
    """Labels that differ only in case may be a slip, or genotypes such as Aa and aa. So they stay apart."""
    counts = Counter(map(folded, targets.names))
    alike = [repr(name) for name in targets.names if counts[folded(name)] > 1]
    return [f"These differ only in letter case, and are learned apart: {', '.join(alike)}."] if alike else []


def _left_out(count: int, why: str) -> list[str]:
    return [f"Left out: {count} file{'s' * (count > 1)} {why}."] if count else []
