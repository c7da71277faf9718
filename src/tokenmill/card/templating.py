"""Jinja templates, and the filters that they share."""

from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2

from tokenmill.card import markdown
from tokenmill.card.markdown import number as number
from tokenmill.card.markdown import percent as percent
from tokenmill.units import counted, format_size


@cache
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
        paragraphs=markdown.paragraphs,
        with_code=markdown.with_code,
        code=markdown.code,
        code_cell=markdown.code_cell,
        link=quote,
        number=number,
        percent=percent,
        counted=counted,
        size=format_size,
    )
    return environment.get_template(path.name)
