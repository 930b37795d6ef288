"""HTML files from the templates beside this module."""

from pathlib import Path

import jinja2

from ..geometry.files.faults import writing


def write_html(path: Path, template: str, **values: object) -> None:
    """The values are escaped, so users' text stays text."""
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template(template).render(values)
    with writing(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")
