"""Jinja templates, and the filters that they share."""

from pathlib import Path

import jinja2

from tokenmill.card import markdown
from tokenmill.units import counted, format_size


def template(path: Path) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(path.parent),
        autoescape=".html" in path.suffixes,
        undefined=jinja2.StrictUndefined,
        optimized=False,  # costs more than one rendering saves
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        text=markdown.text,
        code=markdown.code,
        number=markdown.number,
        percent=markdown.percent,
        counted=counted,
        size=format_size,
        duration=_duration,
    )
    return environment.get_template(path.name)


def _duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} hours"
    return f"{seconds / 60:.1f} minutes" if seconds >= 100 else f"{seconds:.2f} s"
