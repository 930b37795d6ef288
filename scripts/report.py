"""`report.html`: one page that needs no other file."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from ..geometry.files.faults import writing
from .outcome import Outcome, shown, spread, wilson


def write_report(
    path: Path, outcome: Outcome, results: dict[str, Any], figures: dict[str, bytes], notes: list[str]
) -> None:
    template = jinja2.Template(files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        title=path.resolve().parent.name,
        model=outcome.model,
        results=results,
        count=len(outcome.names),
        notes=notes,
        pictures={title: base64.b64encode(png).decode() for title, png in figures.items()},
        shown=shown,
        spread=spread,
        wilson=wilson,
    )
    with writing(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")
