"""One name typed in two ways, which would silently become two nodes, subjects or classes."""

import re
from collections.abc import Iterable
from unicodedata import normalize

from ..errors import InputError

# What a word processor or a web page puts in. The underscore is how people write a blank in a name.
_PLAIN = str.maketrans("‘’“”‐–—−_", "''\"\"---- ", "\u00ad\u200b\u200e\u200f\u2060")
# Blanks between digits and most hyphens do tell names apart: 1 12 and 11 2, or B- and B.
_IDLE = re.compile(r"(?<!\d) | (?!\d)|(?<=[^\W\d])-(?=[^\W\d])|(?<=\d)\.0$|(?<=\w)\.$")


def refuse_respelt(names: Iterable[str], lines: Iterable[int], *, case_matters: bool = False) -> None:
    """Refuse names that differ only in letter case, blanks, typography, or a final `.` or `.0`."""
    firsts: dict[str, int] = {}
    for name, line in zip(names, lines, strict=True):
        firsts.setdefault(name, line)
    seen: dict[str, str] = {}
    for name, line in firsts.items():
        plain = " ".join(normalize("NFKC", name).translate(_PLAIN).casefold().split())
        other = seen.setdefault(_IDLE.sub("", plain), name)
        if other != name and not (case_matters and other.casefold() == name.casefold()):
            raise InputError(
                f"{other!r} on line {firsts[other]} and {name!r} on line {line} look like one name. "
                "Spell them alike or, if they are two, rename one"
            )
